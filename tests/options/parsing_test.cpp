#include "options/parsing.h"

#include <gmock/gmock.h>

#include "paceline/types.h"

namespace paceline {
namespace {

TEST(Parsing, SizesTakeBinaryAndDecimalUnits) {
  EXPECT_EQ(parse_size("4096"), 4096);
  EXPECT_EQ(parse_size("2GiB"), 2ULL << 30);
  EXPECT_EQ(parse_size("1.5 g"), 3ULL << 29);
  EXPECT_EQ(parse_size("500MB"), 500'000'000);
  for (const char* bad : {"", "GiB", "-1G", "0", "1.2.3M", "2 gigs", "99999999999T"}) {
    EXPECT_THROW(parse_size(bad), Error) << bad;
  }
}

TEST(Parsing, NumbersAreWholeAndInRange) {
  EXPECT_EQ(parse_integer("010", 1, 10), 10);
  EXPECT_EQ(parse_number("0.1"), 0.1F);
  EXPECT_EQ(parse_seed("-1"), parse_seed("18446744073709551615"));
  for (const char* bad : {"", "11", "-1", "1x", "0,5", "nan", "inf", "18446744073709551617"}) {
    EXPECT_THROW(parse_integer(bad, 0, 10), Error) << bad;
  }
  for (const char* bad : {"", "1x", "0,5", "nan", "inf", "1e300"}) {
    EXPECT_THROW(parse_integer(bad), Error) << bad;
    EXPECT_THROW(parse_number(bad), Error) << bad;
  }
  EXPECT_THROW(parse_integer("4294967298"), Error);
}

TEST(Parsing, AListHasNoEmptyItems) {
  EXPECT_THAT(parse_list("lookup,a/b c"), testing::ElementsAre("lookup", "a/b c"));
  for (const char* bad : {"", "a,", ",a", "a,,b"}) EXPECT_THROW(parse_list(bad), Error) << bad;
}

}  // namespace
}  // namespace paceline
