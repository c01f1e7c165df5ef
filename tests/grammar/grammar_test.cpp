#include <gmock/gmock.h>

#include "grammar/constraints.h"

namespace paceline::test {
namespace {

using grammar::Compiler;
using grammar::Cursor;
using testing::ElementsAre;
using testing::HasSubstr;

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

TEST(JsonSyntax, LengthsAndCountsAreExactAndTakeNoStates) {
  const Constraint url = schema(R"({"type": "string", "format": "uri", "maxLength": 2083})");
  EXPECT_TRUE(passes(url, "\"a:" + times(2078, "b") + "%20\""));
  EXPECT_FALSE(passes(url, "\"a:" + times(2079, "b") + "%20\""));
  const Constraint list = schema(R"({"type": "array", "maxItems": 3000})");
  EXPECT_TRUE(passes(list, "[" + times(2999, "[1,2],") + "\",\"]"));
  EXPECT_FALSE(passes(list, "[" + times(3000, "1,") + "1]"));
  for (const Constraint& constraint : {url, list}) EXPECT_LT(count_states(constraint), 1000);
}

TEST(JsonSyntax, EqualStringsShareARule) {
  const auto with_fields = [](int count) {
    std::string fields = R"("": false)";
    while (count-- > 0)
      fields += ", \"" + std::to_string(count) + R"(": {"format": "date-time", "type": "string"})";
    return schema(R"({"type": "object", "properties": {)" + fields + "}}");
  };
  EXPECT_LT(count_states(with_fields(9)), 2 * count_states(with_fields(1)));
}

TEST(JsonSyntax, NumbersEndAndStayFinite) {
  const Constraint number = schema(R"({"type": "number"})");
  for (const std::string& text : {times(32, "9"), "0." + times(20, "6"), std::string("1.5e307")}) {
    EXPECT_TRUE(passes(number, text)) << text;
  }
  for (const std::string& text : {times(33, "9"), "0." + times(21, "6"), std::string("9e308")}) {
    EXPECT_FALSE(passes(number, text)) << text;
    EXPECT_FALSE(passes(schema(R"({"type": "number", "minimum": 0})"), text)) << text;
  }
}

TEST(JsonSyntax, KeysAndListedValuesAreWrittenInTheirOwnCharacters) {
  const Constraint listed = schema(R"({"properties": {"é/": {"enum": ["а", "б", "\"\n"]}}})");
  for (const char* text : {R"({"é/":"б"})", R"({"é/":"\"\n"})"}) EXPECT_TRUE(passes(listed, text));
  for (const char* text : {R"({"\u00e9/":"б"})", R"({"é\/":"б"})", R"({"é/":"\u0431"})"}) {
    EXPECT_FALSE(passes(listed, text)) << text;
  }
}

TEST(Masks, AllowExactlyTheTokensThatTheCursorTakes) {
  std::mt19937 random(1);
  const std::vector<std::string> pieces = {"a", "b",  "ab",   " ",    "\"",  "\":", ",",
                                           "}", "]",  "{\"",  "[",    "1",   "\\",  "u",
                                           "é", "\n", "\xC3", "\xA9", "\"}", "<",   "'"};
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
          schema(R"({"items": {"type": "integer"}, "maxItems": 3, "type": "array"})"),
          schema(R"({"anyOf": [{"pattern": "^a*b$", "maxLength": 45}, {"maxLength": 3}],
                     "type": "string"})"),
          tag(R"({"type": "sequence", "elements": [{"type": "any_text", "excludes": ["é", "ab"]},
                  {"type": "json_schema", "json_schema": {"type": "array"}}]})"),
          tag(R"({"type": "triggered_tags", "triggers": ["<call>", "1"], "tags": [{"begin": "1",
                  "end": "", "content": {"type": "json_schema", "json_schema": {"required": ["a"],
                  "additionalProperties": {"maxLength": 4}}, "style": {"before_key": "",
                  "before_value": ":", "after_value": "]\n"}}}]})"),
          tag(R"({"type": "json_schema", "style": "python", "json_schema": {"required": ["a"],
                  "properties": {"a": {"type": "string", "maxLength": 40}}}})"),
          regex("[^\n]{0,5}\n[ab ]+"), regex("[^1]*1")}) {
      const auto grammar = compiler.compile(constraint);
      Cursor cursor(*grammar);
      for (int step = 0; step < 80; ++step) {
        std::vector<TokenId> taken;
        for (TokenId token = 0; token < vocabulary.size() + 100; ++token) {
          if (Cursor(cursor).advance(token)) taken.push_back(token);
        }
        std::vector<TokenId> allowed = allowed_tokens(cursor);
        std::erase(allowed, kEndToken);
        ASSERT_EQ(allowed, taken) << constraint.source << " at step " << step;
        cursor.advance(taken[random() % taken.size()]);
        if (cursor.closed() || step == 50) cursor = Cursor(*grammar);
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

TEST(Compiler, RemembersARefusalAsItDoesAGrammar) {
  const auto first = byte_compiler().compile(regex("b+"));
  for (int i = 0; i < 16; ++i) EXPECT_THAT(refusal(regex("(")), HasSubstr("without its )"));
  EXPECT_EQ(byte_compiler().compile(regex("b+")), first);
  for (int i = 0; i < 16; ++i) refusal(regex("(" + std::to_string(i)));
  EXPECT_NE(byte_compiler().compile(regex("b+")), first);
}

TEST(Compiler, NamesWhatItRefuses) {
  const std::pair<Constraint, const char*> cases[] = {
      {schema(times(100'000, "[") + times(100'000, "]")), "nested more than 128 levels"},
      {schema(times(100'000, R"({"items":)")), "at most 262144 bytes"},
      {schema("{"), "not valid JSON"},
      {schema("3"), "must be an object or a boolean"},
      {schema(R"({"properties": {"a": {"not": 1}}})"), "'#/properties/a/not' must be an object"},
      {schema(R"({"not": {}})"), "no output can satisfy"},
      {schema(R"({"type": "str"})"), "'type' at '#' must be null, boolean"},
      {schema(R"({"minLength": -1})"), "'minLength' at '#' must be a whole number"},
      {schema(R"({"multipleOf": 0})"), "'multipleOf' at '#' must be from 1e-15"},
      {schema(R"({"$ref": "other.json"})"), "which the schema lacks"},
      {schema(R"({"$ref": "#/$defs/a"})"), "which the schema lacks"},
      {schema(R"({"$ref": "#"})"), "refers to itself"},
      {schema(R"({"oneOf": [{"type": "null"}, {"const": null}]})"), "no output can"},
      {schema(R"({"type": "integer", "minimum": 0.2, "maximum": 0.8})"), "no output can satisfy"},
      {schema(R"({"type": "array", "minItems": 1, "items": {"$ref": "#"}})"), "no output can"},
      {schema(R"({"type": "string", "minLength": 1e30})"), "more than 250000 states"},
      {regex("(a|b)*a(a|b){30}"), "too complex"},
      {regex("(((){999}){999}){999}"), "too complex"},
      {regex(times(65, "(") + times(65, ")")), "more than 64 deep"},
      {regex(times(20'000, "a")), "at most 16384 bytes"},
      {regex("(a)\\1"), "escape \\1"},
      {regex("(?<=a)b"), "lookbehind"},
      {regex("\\p{Klingon}"), "unknown property 'Klingon'"},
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
