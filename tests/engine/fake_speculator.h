#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "draft/speculator.h"

namespace paceline::test {

using Tree = std::vector<DraftNode>;
using Guesser = std::function<Tree(const SequenceView&)>;

inline Tree chain_of(std::span<const TokenId> tokens) {
  Tree chain;
  for (const TokenId token : tokens) chain.push_back({token, static_cast<int>(chain.size()) - 1});
  return chain;
}

/// Proposes a guesser's trees, cut to the rows and the depth that the engine allows. It fails the
/// test if what the engine tells it does not add up.
class FakeSpeculator final : public Speculator {
 public:
  explicit FakeSpeculator(Guesser guesser) : guesser_(std::move(guesser)) {}

  void propose(std::span<const SequenceView> sequences, const StepOutlook& outlook) override {
    EXPECT_GE(outlook.spare_rows, 0);
    int rows = outlook.spare_rows;
    trees_.clear();
    ids_.clear();
    for (const SequenceView& sequence : sequences) {
      EXPECT_FALSE(released.contains(sequence.id));
      EXPECT_EQ(sequence.noise.position, sequence.tokens.size() - sequence.prompt_length);
      const auto [known, is_new] =
          open.try_emplace(sequence.id, sequence.tokens.begin(), sequence.tokens.end());
      EXPECT_TRUE(std::ranges::equal(known->second, sequence.tokens)) << "a gain went untold";
      trees_.push_back(cut(guesser_(sequence), sequence.max_depth, rows));
      ids_.push_back(sequence.id);
      rows -= static_cast<int>(trees_.back().size());
    }
  }

  std::span<const DraftNode> tree(int index) const override { return trees_.at(index); }

  int wanted_ranks() const override { return 2; }

  void overhear(int index, int node, std::span<const RankedToken> best) override {
    EXPECT_LT(node, std::ssize(trees_.at(index)));
    EXPECT_LE(best.size(), 2);
  }

  void observe(int index, std::span<const TokenId> gained) override {
    std::vector<TokenId>& tokens = open.at(ids_.at(index));
    tokens.insert(tokens.end(), gained.begin(), gained.end());
  }

  void release(const SequenceView& sequence) override {
    EXPECT_TRUE(released.insert(sequence.id).second);
    open.erase(sequence.id);
  }

  std::map<SequenceId, std::vector<TokenId>> open;  ///< Shown, and not yet released.
  std::set<SequenceId> released;

 private:
  static Tree cut(const Tree& whole, int max_depth, int rows) {
    Tree kept;
    std::vector<int> depths;
    for (const DraftNode& node : whole) {
      depths.push_back(node.parent < 0 ? 1 : depths[node.parent] + 1);
      if (depths.back() > max_depth || std::ssize(kept) == rows) break;
      kept.push_back(node);
    }
    return kept;
  }

  Guesser guesser_;
  std::vector<Tree> trees_;
  std::vector<SequenceId> ids_;
};

}  // namespace paceline::test
