#pragma once

#include <gmock/gmock.h>

#include <bit>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "cache/kv_cache.h"
#include "engine/core.h"
#include "engine/fake_drafter.h"
#include "engine/fake_model.h"

namespace paceline::test {

using Tokens = std::vector<TokenId>;

// The byte codec's ids.
inline constexpr TokenId kBos = 257;
inline constexpr TokenId kEos = 258;
inline constexpr TokenId kND = 259;
inline constexpr TokenId kQuestionLine = 260;
inline constexpr int kVocabulary = 261;

inline constexpr int kEveryGuess = 64;

inline const TextCodec& byte_codec() {
  static const TextCodec codec = TextCodec::of_bytes({"ND", "?\n"});
  return codec;
}

struct Design {
  Script script = hashed_logits;
  Guesser guesser;  ///< With none, there is no drafter.
  Groups groups = {{}};
  int vocabulary = kVocabulary;
  int pool_tokens = 4096;
  int rows = 256;
  int logit_rows = 64;
  int context = 2048;
  CoreOptions options;
};

/// An engine around a fake model, with a clock that the test moves.
struct Rig {
  explicit Rig(const Design& design = {})
      : model(design.vocabulary,
              {design.pool_tokens / kBlockTokens, design.rows, design.logit_rows, design.context},
              design.groups, design.script),
        drafters{std::make_unique<FakeDrafter>(design.guesser)},
        engine({.model = model,
                .codec = byte_codec(),
                .costs = costs,
                .drafters = std::span(drafters, design.guesser ? 1 : 0),
                .clock = [this] { return now; }},
               with_every_guess(design.options)) {}

  /// A fixed size, so that the budget keeps all that there are rows for.
  static CoreOptions with_every_guess(CoreOptions options) {
    options.draft_tokens = options.draft_tokens.value_or(kEveryGuess);
    return options;
  }

  const CacheMemory& memory() const { return engine.cache().memory(); }
  const FakeDrafter& drafter() const { return static_cast<const FakeDrafter&>(*drafters[0]); }

  void drain() {
    for (int steps = 0; engine.step(); ++steps) {
      // Thrown, so that the test does not go on to wait for a result.
      if (steps == 100000) throw std::runtime_error("the engine is stuck");
    }
    EXPECT_EQ(memory().held(), 0);
  }

  std::vector<Result> run_all(const std::vector<Request>& requests) {
    std::vector<RequestHandle> handles;
    handles.reserve(requests.size());
    for (const Request& request : requests) handles.push_back(engine.submit(request));
    drain();
    std::vector<Result> results;
    results.reserve(handles.size());
    for (const RequestHandle& handle : handles) results.push_back(handle.result());
    return results;
  }

  Result run(const Request& request) { return run_all({request}).front(); }

  double now = 0;
  FakeModel model;
  std::unique_ptr<Drafter> drafters[1];
  CostModel costs;
  EngineCore engine;
};

/// After a prompt of one token, says `tokens` and then EOS for ever.
inline Script saying(Tokens tokens) {
  return [tokens = std::move(tokens)](const Context& context, std::span<float> logits) {
    const std::size_t said = context.tokens.size() - 1;
    logits[said < tokens.size() ? tokens[said] : kEos] = 30;
  };
}

inline Request greedy(SamplingParams params = {}) {
  params.temperature = 0;
  return {.prompt = Tokens{kBos}, .params = std::move(params)};
}

inline Tokens prompt_of(int length, std::uint64_t seed) {
  Tokens tokens(length);
  for (int i = 0; i < length; ++i) {
    tokens[i] = static_cast<TokenId>(mix_bits(mix_bits(seed + 1) + i) % 256);
  }
  return tokens;
}

/// A sampled request of exactly `tokens` tokens, with logprobs.
inline Request sampled(int prompt_length, int tokens, std::uint64_t seed) {
  return {.prompt = prompt_of(prompt_length, seed),
          .params = {.max_tokens = tokens, .seed = seed, .ignore_eos = true, .logprobs = 2}};
}

/// Every token and every bit of every logprob, in order.
inline std::vector<std::uint32_t> bits_of(std::span<const PositionLogprobs> positions) {
  std::vector<std::uint32_t> bits;
  const auto add = [&](const TokenLogprob& entry) {
    bits.push_back(entry.token);
    bits.push_back(std::bit_cast<std::uint32_t>(entry.logprob));
  };
  for (const PositionLogprobs& position : positions) {
    add(position.chosen);
    std::ranges::for_each(position.top, add);
  }
  return bits;
}

inline void expect_same(const Choice& got, const Choice& wanted) {
  EXPECT_EQ(got.token_ids, wanted.token_ids);
  EXPECT_EQ(got.text, wanted.text);
  EXPECT_EQ(bits_of(got.logprobs), bits_of(wanted.logprobs));
  EXPECT_EQ(got.score, wanted.score);
  EXPECT_EQ(to_string(got.finish), to_string(wanted.finish));
}

inline void expect_same(const Result& got, const Result& wanted) {
  ASSERT_EQ(got.choices.size(), wanted.choices.size());
  for (std::size_t i = 0; i < got.choices.size(); ++i)
    expect_same(got.choices[i], wanted.choices[i]);
  EXPECT_EQ(bits_of(got.prompt_logprobs), bits_of(wanted.prompt_logprobs));
}

/// `got` was cut short, and has all that `whole` had by then.
inline void expect_prefix(const Choice& got, const Choice& whole) {
  const std::size_t size = got.token_ids.size();
  ASSERT_LE(size, whole.token_ids.size());
  EXPECT_EQ(got.token_ids, Tokens(whole.token_ids.begin(), whole.token_ids.begin() + size));
  if (!whole.score) return;
  const auto shared = std::span(whole.logprobs).first(size);
  EXPECT_EQ(bits_of(got.logprobs), bits_of(shared));
  double sum = 0;
  for (const PositionLogprobs& position : shared) sum += position.chosen.logprob;
  EXPECT_EQ(got.score, sum);
}

/// Each result is what its request gets alone, in a cold and roomy engine that does not draft.
inline void expect_solo(const std::vector<Request>& requests, const std::vector<Result>& results,
                        const Script& script = hashed_logits) {
  for (std::size_t i = 0; i < requests.size(); ++i) {
    SCOPED_TRACE("request " + std::to_string(i));
    expect_same(results[i], Rig({.script = script}).run(requests[i]));
  }
}

/// Reads a request that has ended, or that another thread drives, and joins its pieces.
inline std::vector<Choice> join_pieces(RequestHandle& handle) {
  std::vector<Choice> choices;
  while (const std::optional<Piece> piece = handle.read()) {
    choices.resize(std::max<std::size_t>(choices.size(), piece->choice + 1));
    Choice& choice = choices[piece->choice];
    choice.text += piece->text;
    choice.token_ids.insert(choice.token_ids.end(), piece->token_ids.begin(),
                            piece->token_ids.end());
    choice.logprobs.insert(choice.logprobs.end(), piece->logprobs.begin(), piece->logprobs.end());
    if (piece->finish) choice.finish = *piece->finish;
  }
  for (std::size_t i = 0; i < choices.size(); ++i) {
    choices[i].score = handle.result().choices[i].score;
  }
  return choices;
}

}  // namespace paceline::test
