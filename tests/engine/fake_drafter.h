#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "draft/budget.h"
#include "engine/allocations.h"

namespace paceline::test {

using Tree = std::vector<DraftNode>;
using Guesser = std::function<Tree(const SequenceView&)>;

inline Tree chain_of(std::span<const TokenId> tokens) {
  Tree chain;
  for (const TokenId token : tokens) chain.push_back({token, static_cast<int>(chain.size()) - 1});
  return chain;
}

/// Offers a guesser's trees, cut to the depth that the engine allows. It fails the test if what the
/// engine tells it does not add up.
class FakeDrafter final : public Drafter {
 public:
  explicit FakeDrafter(Guesser guesser) : guesser_(std::move(guesser)) {}

  void propose(Budget& budget) override {
    const WatchAllocations watch(false);
    budget.ask_for_rankings();
    calibration_ = {};  // So that every guess keeps its place in the order.
    for (int index = 0; index < std::ssize(budget.sequences()); ++index) {
      const SequenceView& sequence = budget.sequences()[index];
      EXPECT_FALSE(released.contains(sequence.id));
      EXPECT_EQ(sequence.noise.position, sequence.tokens.size() - sequence.prompt_length);
      open.insert(sequence.id);
      GuessTree& tree = budget.tree(index);
      for (const auto [token, parent] : guesser_(sequence)) {
        if (tree.depth(parent) == sequence.max_depth) break;
        tree.add(parent, token, 1, calibration_);
      }
    }
  }

  void overhear(const SequenceView& sequence, TokenId /*previous*/, TokenId /*last*/,
                std::span<const RankedToken> best) override {
    EXPECT_EQ(sequence.noise.position, sequence.tokens.size() - sequence.prompt_length);
    EXPECT_TRUE(std::ranges::is_sorted(best, std::greater(), &RankedToken::logprob));
  }

  void release(const SequenceView& sequence) override {
    const WatchAllocations watch(false);
    EXPECT_TRUE(released.insert(sequence.id).second);
    open.erase(sequence.id);
  }

  std::set<SequenceId> open;  ///< Shown, and not yet released.
  std::set<SequenceId> released;

 private:
  Guesser guesser_;
  Calibration calibration_;
};

}  // namespace paceline::test
