#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "batch/answer_keys.h"
#include "batch/exact_json.h"
#include "batch/row_splitter.h"
#include "batch/row_writer.h"

namespace paceline::batch {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;

/// Each row as "LINE:CELL|CELL", then "?" for a stray quote and "!PROBLEM".
std::vector<std::string> split_in_pieces(std::string_view text, std::size_t size) {
  RowSplitter splitter({.delimiter = ','}, /*max_bytes=*/60);
  for (std::size_t at = 0; at < text.size(); at += size) splitter.feed(text.substr(at, size));
  splitter.finish();
  std::vector<std::string> rows;
  while (const std::optional<Record> row = splitter.next()) {
    std::string& shown = rows.emplace_back(std::to_string(row->line) + ':');
    for (const std::string& cell : row->cells) shown += cell + '|';
    shown.pop_back();
    if (row->has_stray_quote) shown += '?';
    if (!row->problem.empty()) shown += '!' + row->problem;
  }
  return rows;
}

std::vector<std::string> rows_of(std::string_view text) {
  std::vector<std::string> whole = split_in_pieces(text, text.size());
  for (const std::size_t size : {1, 3}) EXPECT_EQ(split_in_pieces(text, size), whole);
  return whole;
}

TEST(Quotes, AQuotedCellHoldsAnything) {
  EXPECT_THAT(rows_of("1,\"a,\"\"b\"\"\r\nc\"\r\n2, \"d\" ,\"\"\n3,5\" disk,\"e\""),
              ElementsAre("1:1|a,\"b\"\r\nc", "3:2|d |", "4:3|5\" disk|e"));
}

TEST(Quotes, AStrayOneIsText) {
  EXPECT_THAT(
      rows_of("1,\"Great\" product\r\n2,\"Broken\r\n3,\"a,b\"\r\n4, \"\"x\r\n5,\"x\" \"y\""),
      ElementsAre("1:1|\"Great\" product?", "2:2|\"Broken?", "3:3|a,b", "4:4| \"\"x?",
                  "5:5|\"x\" \"y\"?"));
}

TEST(Quotes, OneThatIsNeverClosedSpoilsOnlyItsRow) {
  EXPECT_THAT(rows_of("1,\"a\n2,\"\"\n3,c"),
              ElementsAre("1:1|\"a!a quote is never closed", "2:2|", "3:3|c"));
}

TEST(Quotes, ACellOverTheLimitIsStillOneRow) {
  const std::string lines(100, '\n');
  EXPECT_THAT(rows_of("\"" + lines + "\"\n2"),
              ElementsAre(testing::HasSubstr("larger than the limit"), "102:2"));
}

TEST(Quotes, WhereverTheyStandNoOtherCharacterIsLost) {
  std::mt19937 random(1);
  const auto letters = [](std::string_view text) { return std::ranges::count(text, 'Z'); };
  for (int round = 0; round < 3000; ++round) {
    std::string text(1 + random() % 20, ' ');
    for (char& c : text) c = "ZZ\"\", \n"[random() % 7];
    std::ptrdiff_t found = 0;
    for (const std::string& row : rows_of(text)) found += letters(row);
    ASSERT_EQ(found, letters(text)) << text;
  }
}

TEST(ExactJson, NumbersKeepTheirSpelling) {
  EXPECT_EQ(compact_json(R"( [ 9400111899223197428490, 1.10, -2E+3, 0.1234567890123456789012, {} ,
                               {"a": [[], null], "b": "\u00e9"}, true ] )"),
            R"([9400111899223197428490,1.10,-2E+3,0.1234567890123456789012,{},)"
            R"({"a":[[],null],"b":"é"},true])");
}

TEST(ExactJson, MembersAreThoseOfTheOutermostObject) {
  EXPECT_THAT(json_members(R"({"a": 1, "b": {"a": [2.50], "c": {}}, "": "", "a": 3.0})"),
              ElementsAre(FieldsAre("a", "3.0"), FieldsAre("b", R"({"a":[2.50],"c":{}})"),
                          FieldsAre("", R"("")")));
  EXPECT_THAT(json_members(R"([{"a": 1}, 2])"), IsEmpty());
}

TEST(AnswerKeys, AreFoundWhereverTheSchemaNamesThem) {
  const AnswerKeys keys = find_answer_keys(R"({
      "properties": {"own": {"properties": {"nested": {}}}}, "required": ["own", "bare"],
      "allOf": [{"$ref": "#/$defs/a~1b"}, true, {"properties": {"own": {}, "joined": {}}}],
      "oneOf": [{"properties": {"either": {}}}, {"$ref": "#"}],
      "if": {"properties": {"tested": {}}}, "then": {"properties": {"so": {}}},
      "dependentSchemas": {"own": {"properties": {"beside": {}}}},
      "$defs": {"a/b": {"allOf": [{"properties": {"far": {}}}]}}})");
  EXPECT_THAT(keys.names, ElementsAre("own", "joined", "far", "either", "so", "beside", "bare"));
  EXPECT_EQ(keys.own, 1);
}

TEST(AnswerKeys, AreNoneWhereTheAnswerNeedNotBeOneKindOfObject) {
  for (const char* schema : {"true", R"({"type": "array"})", R"({"$ref": "#"})",
                             R"({"anyOf": [{"properties": {"a": {}}}, {"type": "null"}]})"}) {
    EXPECT_THAT(find_answer_keys(schema).names, IsEmpty()) << schema;
  }
}

TEST(RowWriter, GivesEveryColumnOfTheWidestHeaderItsOwnKey) {
  std::vector<std::string> columns(kMaxColumns);
  columns[1] = "_3";
  const RowWriter writer(std::nullopt, columns, std::vector<std::string>{"", "error"});
  EXPECT_TRUE(writer.row_start(columns).starts_with(R"({"":"","_3":"_3","_2":"","_4":"",)"));
  EXPECT_THAT(writer.added_columns(), ElementsAre("_16385", "error"));
}

}  // namespace
}  // namespace paceline::batch
