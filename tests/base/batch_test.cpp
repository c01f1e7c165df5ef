#include "base/batch.h"

#include <gmock/gmock.h>

#include <vector>

namespace paceline {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;

TEST(Batch, LaysChainsInTheirBlocksAndGuessesInScratch) {
  constexpr Slot kScratch = 10 * kBlockTokens;
  Batch batch(10);
  const int root = batch.add_sequence(std::vector{7, 2, 9}, kBlockTokens - 1, std::vector{11, 12});
  const int guess = batch.add_draft(13, root);
  batch.add_draft(14, root);
  batch.add_draft(15, guess);
  batch.add_draft(22, batch.add_sequence(std::vector{4}, 0, std::vector{21}));

  // Token, parent, position, slot, sequence.
  EXPECT_THAT(
      batch.rows(),
      ElementsAre(FieldsAre(11, -1, kBlockTokens - 1, 8 * kBlockTokens - 1, 0),
                  FieldsAre(12, 0, kBlockTokens, 2 * kBlockTokens, 0),
                  FieldsAre(13, 1, kBlockTokens + 1, kScratch, 0),
                  FieldsAre(14, 1, kBlockTokens + 1, kScratch + 1, 0),
                  FieldsAre(15, 2, kBlockTokens + 2, kScratch + 2, 0),
                  FieldsAre(21, -1, 0, 4 * kBlockTokens, 1), FieldsAre(22, 5, 1, kScratch + 3, 1)));
  EXPECT_THAT(batch.blocks(), ElementsAre(7, 2, 4));
}

TEST(Batch, StartsAfreshWhenCleared) {
  Batch batch(1);
  for (int step = 0; step < 2; ++step) {
    batch.clear();
    const int guess = batch.add_draft(6, batch.add_sequence(std::vector{0}, 0, std::vector{5}));
    EXPECT_EQ(batch.want_logits(guess), 0);
    EXPECT_THAT(batch.logit_rows(), ElementsAre(1));
    EXPECT_EQ(batch.rows().back().slot, kBlockTokens);
  }
}

}  // namespace
}  // namespace paceline
