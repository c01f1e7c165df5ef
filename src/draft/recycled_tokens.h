#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "draft/candidates.h"

namespace paceline {

/// Token recycling (arXiv 2408.08696): what the target has lately thought likely after each token,
/// and after each pair. Every row teaches it, even that of a guess which turned out wrong.
class RecycledTokens {
 public:
  void learn(TokenId previous, TokenId last, std::span<const RankedToken> best);

  /// Replaces `candidates`, best first. Returns whether the pair was known.
  bool recall(TokenId previous, TokenId last, std::vector<Candidate>& candidates) const;

 private:
  static constexpr TokenId kAnyToken = -2;

  /// A running mean of the distributions heard, cut to its likeliest tokens.
  struct Entry {
    TokenId previous = 0;
    TokenId last = 0;
    int heard = 0;
    std::array<Candidate, 6> best;
  };

  static std::size_t place(TokenId previous, TokenId last);
  const Entry* find(TokenId previous, TokenId last) const;
  void blend_into(TokenId previous, TokenId last, std::span<const RankedToken> best);

  std::vector<Entry> entries_;  ///< A newcomer takes the place of whatever has its hash.
  std::vector<Candidate> blended_;
};

}  // namespace paceline
