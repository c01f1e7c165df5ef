#include <gmock/gmock.h>

#include "error_message.h"
#include "grammar/spelling.h"

namespace paceline::test {
namespace {

using grammar::Compiler;
using grammar::Cursor;
using testing::ElementsAre;
using testing::HasSubstr;

Constraint schema(std::string text) { return {Constraint::Kind::json_schema, std::move(text)}; }
Constraint regex(std::string text) { return {Constraint::Kind::regex, std::move(text)}; }

bool passes(const Constraint& constraint, std::string_view text) {
  return lets_through(*byte_compiler().compile(constraint), text);
}

std::string refusal(const Constraint& constraint) {
  return error_message(ErrorKind::invalid_argument, [&] { byte_compiler().compile(constraint); });
}

std::string times(int count, const std::string& text) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

TEST(JsonSyntax, HasOneLineAndNoRunsOfSpace) {
  for (const char* text : {"{}", R"({"a":[1,2]})", R"({"a": [1, {"": null}], "b": -0.5E+3})"}) {
    EXPECT_TRUE(passes({}, text)) << text;
  }
  for (const char* text : {"", "[]", "{} ", " {}", "{\n}", R"({"a":  1})", R"({"a": 1,})",
                           R"({"a": 01})", R"({"a": [1}})", R"({"a": 1.})"}) {
    EXPECT_FALSE(passes({}, text)) << text;
  }
}

TEST(JsonSyntax, StringsHoldOnlyWholeCharactersHoweverTheyAreSpelled) {
  const Constraint one = schema(R"({"type": "string", "minLength": 1, "maxLength": 1})");
  for (const std::string text : {"a", "é", "😀", "\\n", "\\/", "\\u00E9", "\\ud83d\\uDE00"}) {
    EXPECT_TRUE(passes(one, '"' + text + '"')) << text;
  }
  for (const std::string text :
       {"", "ab", "\n", "\\x", "\\u12", "\\ud83d", "\\ude00", "\\ud83d\\u0041", "\x80", "\xC3",
        "\xC0\x80", "\xE0\x80\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xFF"}) {
    EXPECT_FALSE(passes(one, '"' + text + '"')) << text;
  }
}

TEST(JsonSyntax, AmbiguousRecursionCostsNothingWithDepth) {
  const Constraint nested = schema(R"({"anyOf": [{"type": "array", "items": {"$ref": "#"}},
      {"type": "array", "items": {"$ref": "#"}, "maxItems": 1}]})");
  EXPECT_TRUE(passes(nested, times(2000, "[") + times(2000, "]")));
  EXPECT_FALSE(passes(nested, times(2000, "[") + times(1999, "]")));
}

TEST(Masks, AllowExactlyTheTokensThatTheCursorTakes) {
  std::mt19937 random(1);
  const std::vector<std::string> pieces = {"a", "b",  "ab",   " ",    "\"", "\":", ",",
                                           "}", "]",  "{\"",  "[",    "1",  "\\",  "u",
                                           "é", "\n", "\xC3", "\xA9", "\"}"};
  std::vector<std::string> words = {times(32, "a"), times(33, "a"), times(41, "a"), "a"};
  while (words.size() < 700) {
    std::string& word = words.emplace_back();
    for (auto count = 2 + random() % 3; count > 0; --count)
      word += pieces[random() % pieces.size()];
  }
  for (const bool pads : {false, true}) {
    const Vocabulary vocabulary = bytes_and(words, pads);
    Compiler compiler(vocabulary, vocabulary.size() + 100, {kEndToken});
    for (const Constraint& constraint :
         {Constraint{}, schema(R"({"items": {"type": "string", "maxLength": 3}, "type": "array"})"),
          schema(R"({"type": "string", "minLength": 2, "maxLength": 40})"),
          schema(R"({"type": "object", "properties": {"a": {"$ref": "#"}, "b": {"pattern": "b1"}},
                     "additionalProperties": {"type": "integer"}})"),
          regex("[^\n]{0,5}\n[ab ]+"), regex("[^1]*1")}) {
      const auto grammar = compiler.compile(constraint);
      Cursor cursor(*grammar);
      for (int step = 0; step < 80; ++step) {
        std::vector<TokenId> taken;
        for (TokenId token = 0; token < vocabulary.size(); ++token) {
          if (Cursor(cursor).advance(token)) taken.push_back(token);
        }
        std::vector<TokenId> allowed = allowed_tokens(cursor);
        std::erase(allowed, kEndToken);
        ASSERT_EQ(allowed, taken) << constraint.source << " at step " << step;
        cursor.advance(taken[random() % taken.size()]);
        if (cursor.closed()) cursor = Cursor(*grammar);
      }
    }
  }
}

TEST(Masks, KnowThatSentencePieceDropsTheFirstSpace) {
  const Vocabulary vocabulary = bytes_and({}, true);
  Compiler compiler(vocabulary, vocabulary.size(), {kEndToken});
  const auto grammar = compiler.compile({.kind = Constraint::Kind::choice, .choices = {"a", " b"}});
  for (const char* text : {"a", " a", "  b"}) EXPECT_TRUE(lets_through(*grammar, text)) << text;
  for (const char* text : {" b", "  a"}) EXPECT_FALSE(lets_through(*grammar, text)) << text;
}

TEST(Masks, OfferASpecialTokenOnlyWhereALiteralSpellsIt) {
  Constraint call = regex("<call>");
  call.prefix = "<call>";
  call.suffix = "!";
  const auto grammar = byte_compiler().compile(call);
  Cursor cursor(*grammar);
  ASSERT_THAT(allowed_tokens(cursor), ElementsAre(kEndToken + 1));
  EXPECT_THAT(cursor.forced(), ElementsAre(kEndToken + 1, '<', 'c', 'a', 'l', 'l', '>'));
  cursor.advance(kEndToken + 1);
  EXPECT_THAT(allowed_tokens(cursor), ElementsAre('<'));
}

TEST(Cursor, ForcesTextInLongTokensAndInTheSpacingLastUsed) {
  const Vocabulary vocabulary = bytes_and({"{\"", "name", "\":", "age"});
  Compiler compiler(vocabulary, vocabulary.size(), {kEndToken});
  const auto grammar = compiler.compile(schema(R"({"type": "object", "required": ["name", "age"],
      "properties": {"name": {"type": "string"}, "age": {"type": "integer"}}})"));
  Cursor cursor(*grammar);
  EXPECT_THAT(cursor.forced(), ElementsAre(258, 259, 260, ' ', '"'));
  for (const char byte : std::string(R"({"name":"x)")) cursor.advance(byte);
  EXPECT_THAT(cursor.forced(), ElementsAre());
  cursor.advance('"');
  EXPECT_THAT(cursor.forced(), ElementsAre(',', '"', 261, 260));
}

TEST(Compiler, CompilesEqualConstraintsOnceAndForgetsOldOnes) {
  const auto first = byte_compiler().compile(regex("a+"));
  EXPECT_EQ(byte_compiler().compile(regex("a+")), first);
  for (int i = 0; i < 16; ++i) EXPECT_NE(byte_compiler().compile(regex(std::to_string(i))), first);
  EXPECT_NE(byte_compiler().compile(regex("a+")), first);
  EXPECT_TRUE(lets_through(*first, "aa"));
}

TEST(Compiler, NamesWhatItRefuses) {
  const std::pair<Constraint, const char*> cases[] = {
      {schema(times(100'000, "[") + times(100'000, "]")), "nested more than 128 levels"},
      {schema(times(100'000, R"({"items":)")), "at most 262144 bytes"},
      {schema("{"), "not valid JSON"},
      {schema("3"), "must be an object or a boolean"},
      {schema(R"({"properties": {"a": {"not": {}}}})"), "'not' at '#/properties/a' is not supp"},
      {schema(R"({"uniqueItems": true})"), "'uniqueItems'"},
      {schema(R"({"format": "phone"})"), "'phone', which is not supported"},
      {schema(R"({"type": "str"})"), "'type' at '#' must be null, boolean"},
      {schema(R"({"minLength": -1})"), "'minLength' at '#' must be a whole number"},
      {schema(R"({"multipleOf": 0.1})"), "'multipleOf'"},
      {schema(R"({"$ref": "other.json"})"), "starts with #"},
      {schema(R"({"$ref": "#/$defs/a"})"), "which the schema lacks"},
      {schema(R"({"$ref": "#"})"), "refers to itself"},
      {schema(R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})"), "0 and 1 may both"},
      {schema(R"({"type": "integer", "minimum": 0.2, "maximum": 0.8})"), "no output can satisfy"},
      {schema(R"({"type": "array", "minItems": 1, "items": {"$ref": "#"}})"), "no output can"},
      {schema(R"({"type": "string", "minLength": 1e30})"), "more than 250000 states"},
      {regex("(a|b)*a(a|b){30}"), "too complex"},
      {regex("(((){999}){999}){999}"), "too complex"},
      {regex(times(65, "(") + times(65, ")")), "more than 64 deep"},
      {regex(times(20'000, "a")), "at most 16384 bytes"},
      {regex("(a)\\1"), "escape \\1"},
      {regex("a(?=b)"), "lookahead"},
      {regex("(?i)a"), "a flag"},
      {regex("a**"), "nothing to repeat"},
      {regex("[b-a]"), "wrong order"},
      {regex("[a"), "unfinished"},
      {regex("a\xFF"), "UTF-8"},
      {regex("a^b"), "no output can satisfy the regex"},
      {{.kind = Constraint::Kind::choice}, "choices is empty"},
  };
  for (const auto& [constraint, expected] : cases) {
    EXPECT_THAT(refusal(constraint), HasSubstr(expected));
  }
}

}  // namespace
}  // namespace paceline::test
