#pragma once

#include <cstdint>
#include <span>

#include "paceline/types.h"

namespace paceline {

/// The longest list of top tokens that one draw returns.
inline constexpr int kMaxTopTokens = 256;

/// With a token id, this fixes that token's noise.
struct NoiseKey {
  std::uint64_t seed = 0;
  std::uint32_t choice = 0;
  std::uint32_t position = 0;  ///< Counted from the first generated token.
};

/// SplitMix64's finaliser: a bijection whose every output bit depends on every input bit.
constexpr std::uint64_t mix_bits(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

inline constexpr std::uint64_t kGoldenGamma = 0x9e3779b97f4a7c15ULL;

constexpr std::uint64_t noise_stream(const NoiseKey& key) {
  const std::uint64_t counter = std::uint64_t{key.choice} << 32 | key.position;
  return mix_bits(mix_bits(key.seed + kGoldenGamma) + (counter + 1) * kGoldenGamma);
}

/// A token's 32 random bits. Its Gumbel noise is -log(-log((bits + 0.5) / 2^32)).
constexpr std::uint32_t noise_bits(std::uint64_t stream, TokenId token) {
  const auto counter = static_cast<std::uint64_t>(token) + 1;
  return static_cast<std::uint32_t>(mix_bits(stream + counter * kGoldenGamma) >> 32);
}

/// Changes one token's logit x: add `bias`; if `repeated`, divide a positive x by the draw's
/// repetition penalty or multiply any other; subtract `penalty`. An infinite penalty bans it.
struct LogitEdit {
  TokenId token = 0;
  float bias = 0;
  float penalty = 0;
  bool repeated = false;
};

/// Which tokens may be drawn. Each rule is a threshold, so tokens tied at a border all survive.
struct Filter {
  float temperature = 0;     ///< 0 is greedy, and ignores the other fields.
  int top_k = 0;             ///< 0 is off.
  bool exact_top_k = false;  ///< Of the tokens tied with the k-th, keep only the lowest ids.
  float top_p = 1;           ///< Over the mass that top-k left.
  float min_p = 0;
};

/// One question to one row of logits. Drawing never changes the logits.
struct Draw {
  enum class Kind : std::uint8_t {
    sample,  ///< Edit, filter, and pick the best of logit / temperature + noise; ties to low ids.
    score,   ///< Pick `token`, to learn its logprob.
    rank,    ///< Apply the edits to the logprobs, as beam search does, and list the best results.
  };

  Kind kind = Kind::sample;
  int logit_row = 0;
  std::span<const LogitEdit> edits;  ///< At most one for a token, in any order.
  float repetition_penalty = 1;
  Filter filter;
  NoiseKey noise;
  TokenId token = 0;
  bool want_logprobs = false;  ///< Without it, `sample` leaves every logprob at 0, and is quicker.
  int top_count = 0;           ///< How many tokens to list in Pick::top.
  /// Unless it is empty, a bit for each token, from the low bit of the first word on. A token whose
  /// bit is clear is banned, as by an edit.
  std::span<const std::uint64_t> allowed;

  bool allows(TokenId id) const {
    return allowed.empty() || (allowed[id / 64] >> id % 64 & 1) != 0;
  }
};

struct RankedToken {
  TokenId token = 0;
  float logprob = 0;  ///< The model's own, before edits and filters.
  float score = 0;    ///< For `rank`, the logprob after the edits; otherwise the logprob.
};

/// The answer to a Draw.
struct Pick {
  /// The logits held NaN or +infinity, or no token was left. `token` is then 0.
  bool failed = false;
  TokenId token = 0;
  float logprob = 0;
  /// Best first, ties to the lowest id, and none at -infinity. Only `rank` applies edits here.
  std::span<const RankedToken> top;
  /// A model that pools has no logits, and answers any draw with the vector of the row's sequence.
  std::span<const float> pooled;
};

}  // namespace paceline
