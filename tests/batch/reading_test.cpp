#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <random>

#include "batch/record_splitter.h"
#include "batch/transcoder.h"
#include "batch/window.h"

namespace paceline::batch {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

/// Each record as "LINE:TEXT", or "LINE!PROBLEM".
std::vector<std::string> drain(RecordSplitter& splitter) {
  std::vector<std::string> records;
  while (const std::optional<Record> record = splitter.next()) {
    records.push_back(std::to_string(record->line) +
                      (record->problem.empty() ? ":" + record->text : "!" + record->problem));
  }
  return records;
}

std::vector<std::string> read_in_pieces(std::string_view bytes, std::size_t size) {
  Transcoder transcoder;
  RecordSplitter splitter(/*max_bytes=*/30);
  for (std::size_t at = 0; at < bytes.size(); at += size) {
    splitter.feed(transcoder.feed(bytes.substr(at, size)));
  }
  splitter.feed(transcoder.finish());
  splitter.finish();
  return drain(splitter);
}

/// Also checks that it does not matter where a pipe cuts the bytes.
std::vector<std::string> records_of(std::string_view bytes) {
  std::vector<std::string> whole = read_in_pieces(bytes, bytes.size());
  for (std::size_t size = 1; size < 8; ++size) EXPECT_EQ(read_in_pieces(bytes, size), whole);
  return whole;
}

std::string utf16(std::u16string_view text, bool little) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(little ? unit : unit >> 8);
    bytes += static_cast<char>(little ? unit >> 8 : unit);
  }
  return bytes;
}

TEST(Records, LinesEndAsAnySystemEndsThem) {
  for (const char* file : {"{1}\n{2}\n", "{1}\n{2}", "{1}\r\n{2}\r\n", "{1}\r{2}\r", " {1}\n\t{2}",
                           "\xEF\xBB\xBF{1}\n\xEF\xBB\xBF{2}\n"}) {
    EXPECT_THAT(records_of(file), ElementsAre("1:{1}", "2:{2}")) << file;
  }
}

TEST(Records, BlankLinesAreSkippedButCounted) {
  EXPECT_THAT(records_of("\n \r\n{1}\n\t\n{2}\n\n"), ElementsAre("3:{1}", "5:{2}"));
  for (const char* file : {"", "\n", "\xEF\xBB\xBF", " [ \n ] \n"}) {
    EXPECT_THAT(records_of(file), IsEmpty()) << file;
  }
}

TEST(Records, Utf16ReadsAsUtf8WithOrWithoutAMark) {
  for (const bool little : {true, false}) {
    for (const std::u16string mark : {u"\uFEFF", u""}) {
      EXPECT_THAT(records_of(utf16(mark + u"{é€😀\u0A0A}\r\n{2}", little)),
                  ElementsAre("1:{é€😀\u0A0A}", "2:{2}"));
    }
  }
}

TEST(Records, BrokenUtf16SpoilsOnlyItsLine) {
  for (const char16_t half : {u'\xD800', u'\xDC00'}) {
    EXPECT_THAT(records_of(utf16(std::u16string(u"{1") + half + u"\n{2}\n{", true) + "x"),
                ElementsAre("1:{1\xFF", "2:{2}", "3:{\xFF"));
  }
}

TEST(Records, AnArrayGivesItsElements) {
  EXPECT_THAT(
      records_of("\xEF\xBB\xBF[\n {\"a\":\n[1,{}]},\n {\"b\":\"]},\\\"\\\\\"}, 5, [6]\n]\n"),
      ElementsAre("2:{\"a\":\n[1,{}]}", R"(4:{"b":"]},\"\\"})", "4:5", "4:[6]"));
}

TEST(Records, ACutArrayIsReported) {
  for (const char* file : {"[{1},\n{\"a", "[{1},\n"}) {
    EXPECT_THAT(records_of(file),
                ElementsAre("1:{1}", "2!the file ends before its JSON array is closed"));
  }
}

TEST(Records, AMissingQuoteSpoilsOnlyItsElement) {
  EXPECT_THAT(records_of("[{\n\"a\n},\n{2}]"), ElementsAre("1:{\n\"a\n}", "4:{2}"));
}

TEST(Records, ABadFirstLineIsNotTakenForAnArray) {
  for (const std::string line : {"[1, 2]", "[[[[", "[]", "[\"a\"", "\xEF\xBB", "[] x"}) {
    EXPECT_THAT(records_of(line + "\n{2}\n"), ElementsAre(testing::StartsWith("1:"), "2:{2}"));
  }
}

TEST(Records, AnOversizedRecordSpoilsOnlyItself) {
  const std::string fits = "{" + std::string(28, 'x') + "}";
  const std::string over = "{" + std::string(29, 'x') + "}";
  const auto expected =
      ElementsAre("1!the request is larger than the limit of 30 bytes", "2:" + fits);
  EXPECT_THAT(records_of(over + "\n" + fits), expected);
  EXPECT_THAT(records_of("[" + over + ",\n" + fits + "]"), expected);
}

TEST(Records, ARecordIsReadyWithoutTheNextByte) {
  for (const char* start : {"{1}\n", "{1}\r", "[{1}"}) {
    RecordSplitter splitter;
    splitter.feed(start);
    EXPECT_THAT(drain(splitter), ElementsAre("1:{1}"));
  }
}

TEST(Window, GivesResultsInOrderAsSoonAsNoGapIsBeforeThem) {
  std::vector<Window::Place> order(200);
  Window window;
  for (Window::Place& place : order) place = window.reserve(10);
  std::shuffle(order.begin(), order.end(), std::mt19937(1));

  std::map<Window::Place, std::string> held;
  Window::Place next = 0;
  for (const Window::Place place : order) {
    held[place] = std::to_string(place) + "\n";
    window.fill(place, held[place]);
    std::string expected;
    while (held.contains(next)) expected += held[next++];
    EXPECT_EQ(window.take_ready(), expected);
    EXPECT_EQ(window.taken(), next);
  }
  EXPECT_TRUE(window.empty());
}

TEST(Window, FillsUpBehindASlowRequestAndEmptiesWithIt) {
  Window window(/*max_bytes=*/100);
  const Window::Place slow = window.reserve(10);
  int quick = 0;
  for (; !window.full(); ++quick) window.fill(window.reserve(50), "123456789");
  EXPECT_EQ(quick, 10);
  window.fill(slow, "");
  EXPECT_EQ(window.take_ready().size(), 90);
  window.reserve(99);
  EXPECT_FALSE(window.full());
}

}  // namespace
}  // namespace paceline::batch
