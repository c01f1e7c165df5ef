#pragma once

#include <array>
#include <span>
#include <vector>

#include "paceline/types.h"

namespace paceline {

/// A growing text, and a way to find the latest places where it ends like another.
class SuffixIndex {
 public:
  /// Stands between texts that do not continue each other.
  static constexpr TokenId kBreak = -1;
  static constexpr int kLongestMatch = 24;

  struct Match {
    int position;  ///< Of the token that follows the matching ones.
    int length;
  };

  void append(std::span<const TokenId> tokens);
  std::span<const TokenId> tokens() const { return tokens_; }

  /// Replaces `matches` with a bounded number of places that follow an ending of `context`.
  void find(std::span<const TokenId> context, std::vector<Match>& matches) const;

 private:
  /// Short endings are common, so their latest places would crowd out an older, longer match.
  static constexpr std::array kOrders = {6, 3, 2, 1};

  /// Chains the places that follow the same few tokens, latest first.
  struct Chains {
    std::vector<int> latest;   ///< By hash.
    std::vector<int> earlier;  ///< By position.
  };

  std::size_t bucket(std::span<const TokenId> ending) const;
  void link(int position);

  std::vector<TokenId> tokens_;
  std::array<Chains, kOrders.size()> chains_;
};

}  // namespace paceline
