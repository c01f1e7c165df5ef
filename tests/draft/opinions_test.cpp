#include "draft/opinions.h"

#include <gtest/gtest.h>

#include <vector>

namespace paceline {
namespace {

class Merging : public testing::Test {
 protected:
  /// Another drafter has guessed token 1, at even odds. Returns that guess's chance afterwards.
  float merge(const std::vector<Candidate>& ranked) {
    tree.clear();
    other = {};
    tree.add(tree.add(GuessTree::kRoot, 1, 0.5F, other), 7, 0.5F, other);
    opinions.merge(tree, GuessTree::kRoot, ranked, 0.1F);
    return tree.chance(GuessTree::kRoot, 1);
  }

  GuessTree tree;
  Calibration other;
  Opinions opinions;
};

TEST_F(Merging, AgreementRaisesAGuessAboveEitherOpinion) {
  EXPECT_GT(merge({{1, 0.5F}, {2, 0.2F}}), 0.75F);
}

TEST_F(Merging, AGuessThatIsPassedOverFallsWithAllBelowIt) {
  const float chance = merge({{2, 0.7F}, {3, 0.1F}});
  EXPECT_LT(chance, 0.2F);
  EXPECT_FLOAT_EQ(tree.reach(1), chance / 2);
  EXPECT_LT(tree.covered(GuessTree::kRoot), 1);
}

TEST_F(Merging, ANetworkThatIsNeverRightComesToChangeNothing) {
  for (int step = 0; step < 300; ++step) {
    merge({{2, 0.9F}});
    tree.learn(std::vector<TokenId>{step % 2 == 0 ? 1 : 9});
  }
  EXPECT_NEAR(merge({{2, 0.9F}}), 0.5F, 0.03F);
  EXPECT_LT(tree.chance(GuessTree::kRoot, 2), 0.03F);
}

TEST_F(Merging, ANetworkThatOnlyRepeatsOthersIsKnownToAddNothing) {
  for (int step = 0; step < 100; ++step) {
    merge({{1, 0.5F}});
    tree.learn(std::vector<TokenId>{step % 2 == 0 ? 1 : 9});
  }
  EXPECT_LT(opinions.first_chance(), 0.05F);
}

}  // namespace
}  // namespace paceline
