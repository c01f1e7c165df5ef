#include <gmock/gmock.h>

#include "cli/figures.h"
#include "cli/values.h"

namespace paceline::cli {
namespace {

TEST(Values, SizesTakeBinaryAndDecimalUnits) {
  EXPECT_EQ(parse_size("4096"), 4096);
  EXPECT_EQ(parse_size("2GiB"), 2ULL << 30);
  EXPECT_EQ(parse_size("1.5 g"), 3ULL << 29);
  EXPECT_EQ(parse_size("500MB"), 500'000'000);
  for (const char* bad : {"", "GiB", "-1G", "0", "1.2.3M", "2 gigs", "99999999999T"}) {
    EXPECT_THROW(parse_size(bad), Error) << bad;
  }
}

TEST(Values, NumbersAreWholeAndInRange) {
  EXPECT_EQ(parse_integer("010", 1, 10), 10);
  EXPECT_EQ(parse_number("0.1", 0, 1), 0.1F);
  EXPECT_EQ(parse_seed("-1"), parse_seed("18446744073709551615"));
  for (const char* bad : {"", "11", "-1", "1x", "0,5", "nan", "inf", "18446744073709551617"}) {
    EXPECT_THROW(parse_integer(bad, 0, 10), Error) << bad;
    EXPECT_THROW(parse_number(bad, 0, 10), Error) << bad;
  }
}

TEST(Values, AListHasNoEmptyItems) {
  EXPECT_THAT(parse_list("lookup,a/b c"), testing::ElementsAre("lookup", "a/b c"));
  for (const char* bad : {"", "a,", ",a", "a,,b"}) EXPECT_THROW(parse_list(bad), Error) << bad;
}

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
