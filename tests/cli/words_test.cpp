#include <gmock/gmock.h>

#include "cli/figures.h"

namespace paceline::cli {
namespace {

TEST(Progress, TimeLeftComesFromThisRunsPace) {
  batch::Tally tally{.total = 1000, .kept = {.count = 500}, .finished = 100};
  const EngineStats stats{.generated_tokens = 2000};
  EXPECT_EQ(describe_progress({tally, stats, 20}),
            "600 of 1000 done, 100.0 tokens/s, about 1 min 20 s left");
  tally.total.reset();
  tally.failed = 2;
  EXPECT_EQ(describe_progress({tally, stats, 20}), "600 done, 2 failed, 100.0 tokens/s");
}

}  // namespace
}  // namespace paceline::cli
