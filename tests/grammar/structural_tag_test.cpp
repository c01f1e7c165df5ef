#include <gmock/gmock.h>

#include "grammar/constraints.h"

namespace paceline::test {
namespace {

using Texts = std::initializer_list<std::string_view>;

void expect_language(const std::string& format, Texts good, Texts bad) {
  for (const std::string_view text : good) EXPECT_TRUE(passes(tag(format), text)) << text;
  for (const std::string_view text : bad) EXPECT_FALSE(passes(tag(format), text)) << text;
  const auto grammar = byte_compiler().compile(tag(format));
  for (unsigned seed = 0; seed < 5; ++seed) EXPECT_NO_THROW(random_output(*grammar, seed, 100));
}

std::string styled(const std::string& style, const std::string& schema, bool strict = true) {
  return R"({"type": "json_schema", "style": )" + style + R"(, "json_schema": )" + schema +
         (strict ? "}" : R"(, "strict": false})");
}

std::string one_call(const std::string& more) {
  return R"({"type": "triggered_tags", "triggers": ["<call>", "<fn="], "tags": [
      {"begin": "<call>f", "content": {"type": "json_schema", "json_schema": {"type": "array"}},
       "end": ";"},
      {"begin": "<fn=g>", "content": {"type": "any_text"}, "end": ["</fn>", "<end>"]}])" +
         more + "}";
}

const std::string kWeather = R"({"required": ["city"], "properties": {
    "city": {"type": "string", "maxLength": 6}, "Days": {"type": "array"},
    "hot": {"type": ["boolean", "string", "object"]}}})";

TEST(StructuralTags, ComposeAsRegexesDo) {
  const std::string a = R"({"type": "const_string", "value": "a"})";
  const auto around = [&](const std::string& fields) {
    return R"({"type": "structural_tag", "format": {"type": "sequence", "elements": [{"content": )" +
           a + ", " + fields + R"(}, {"type": "or", "elements": [{"type": "regex",
           "pattern": "b+"}, {"type": "const_string", "value": ""}]}]}})";
  };
  expect_language(around(R"("type": "optional")"), {"", "a", "abb"}, {"aa", "ba"});
  expect_language(around(R"("type": "star")"), {"", "aaab"}, {"aba"});
  expect_language(around(R"("type": "plus")"), {"a", "aaab"}, {"", "b"});
  expect_language(around(R"("type": "repeat", "min": 2, "max": 3)"), {"aa", "aaab"}, {"a", "aaaa"});
  expect_language(around(R"("type": "repeat", "min": 2, "max": -1)"), {"aa", "aaaaa"}, {"a"});
}

TEST(StructuralTags, TextIsFreeUntilATriggerAndAgainAfterItsTag) {
  expect_language(one_call(""),
                  {"", "a <fn", "<<fn=g></f</fn>b<call>f[1];<call>f[];c", "<fn=g>a<end>"},
                  {"<call>", "<call>g", "<call>f[1]", "<fn=h", "<fn=g>a", "<f<fn=x"});
  expect_language(one_call(R"(, "at_least_one": true)"), {"<call>f[];a<call>f[];"},
                  {"", "a<call>f[];"});
  expect_language(one_call(R"(, "stop_after_first": true, "excludes": ["no"])"),
                  {"a", "a<call>f[];"}, {"<call>f[];a", "nno"});
  expect_language(R"({"type": "structural_tag", "triggers": ["<"], "structures": [
                      {"begin": "<f>", "schema": {"type": "null"}, "end": "."}]})",
                  {"a<f>null.b"}, {"<f>1."});
}

TEST(StructuralTags, FreeTextAllowsEveryTokenWhateverCameBefore) {
  const Vocabulary vocabulary = bytes_and({"word", "\xA9\xC3", "\xE0\x80", "é\xF0\x9F"});
  const int logits = vocabulary.size() + 3;
  grammar::Compiler compiler(vocabulary, logits, {kEndToken});
  const auto grammar = compiler.compile(tag(R"({"type": "any_text", "excludes": ["never"]})"));
  grammar::Cursor cursor(*grammar);
  std::mt19937 random(1);
  for (int step = 0; step < 2000; ++step) {
    ASSERT_EQ(std::ssize(allowed_tokens(cursor)), logits) << step;
    const auto token =
        static_cast<TokenId>(random() % 2 ? random() % 256 : logits - 1 - random() % 8);
    ASSERT_TRUE(cursor.advance(token));
  }
}

TEST(StructuralTags, ASpecialTokenDoesNotHideATriggerFromTheText) {
  expect_language(R"({"type": "any_text", "excludes": ["ab", "é"]})", {"a<call>a", "\xC3\xC3"},
                  {"a<call>b", "\xC3\xC3\xA9"});
}

TEST(StructuralTags, ThinkingComesBeforeCallsOrASchemaThatBeginAlike) {
  const std::string format = R"({"type": "sequence", "elements": [
      {"type": "tag", "begin": "", "content": {"type": "any_text"}, "end": "</think>"},
      {"type": "or", "elements": [
        {"type": "tags_with_separator", "separator": "; ", "at_least_one": true, "tags": [
          {"begin": "{\"name\": \"f\", \"with\": ", "end": "}",
           "content": {"type": "json_schema", "json_schema": {"type": "array"}}}]},
        {"type": "json_schema", "json_schema": {"properties": {"name": {"type": "string"}},
                                                "type": "object"}}]}]})";
  expect_language(format,
                  {R"({"</think>{"name": "f"})", R"(</think>{"name": "f\n"})",
                   R"(</think>{"name": "f", "with": []}; {"name": "f", "with": [1]})"},
                  {"a", "</think>", "</think></think>{}", R"(</think>{"name": "g", "with": []})",
                   R"(</think>{"name": "f", "with": []}; {})"});
}

TEST(StructuralTags, AmbiguityCostsLittleHoweverLongItLasts) {
  const Constraint either = tag(R"({"type": "sequence", "elements": [{"type": "any_text"},
      {"type": "json_schema", "json_schema": {"type": "array"}}]})");
  EXPECT_TRUE(passes(either, times(500, "[") + "a[1]"));
  EXPECT_FALSE(passes(either, times(500, "[") + "a]"));
}

TEST(Styles, GemmaHasSortedBareKeysAndRawStrings) {
  expect_language(
      styled(R"("gemma")", kWeather),
      {R"({city:<|"|>"{\<|"|>})", R"({city:<|"|><|"|>,Days:[1,{a-b:<|"|>,<|"|>}],hot:true})"},
      {"{}", R"({city:"a"})", R"({"city":<|"|>a<|"|>})", R"({city:<|"|>1234567<|"|>})",
       R"({city:<|"|>a<|"|>b<|"|>})", R"({city:<|"|><|"|>,hot:True})"});
}

TEST(Styles, PythonHasKeywordArgumentsAndEitherQuote) {
  expect_language(styled(R"("python")", kWeather),
                  {R"(city="it's")", R"(city='"\'\n',Days=[None, {'a': false}], hot=True)"},
                  {"", "city=a", R"(city='a")", "city='a', ", "city='a', hot=None", "city='a\n'"});
}

TEST(Styles, LfmLeavesLineBreaksBetweenSingleQuotes) {
  expect_language(styled(R"("lfm")", kWeather), {"city='a\n\tb\\n'"},
                  {"city=\"\n\"", "city='\r'", "city='\n\n\n\n\n\n\n'"});
}

TEST(Styles, TagsMayQuoteStringsAndHoldPythonsValues) {
  const std::string style = R"({"before_key": "", "before_value": "=", "after_value": ";",
      "values": "python", "open_quote": "((", "close_quote": "]]"})";
  expect_language(styled(style, kWeather), {"city=(a;", "city=((a;((bc]];Days=['a', None];"},
                  {"city=((a;", "city=a((;", "city=((1234567]];"});
}

TEST(Styles, TagsHoldRawStringsAndOtherValuesAsJson) {
  const auto qwen = [](const std::string& key, const std::string& value) {
    return "<parameter=" + key + ">\n" + value + "\n</parameter>\n";
  };
  const std::string city = qwen("city", "\"é\n</\n");
  expect_language(styled(R"("qwen_xml")", kWeather),
                  {qwen("city", ""), city + qwen("Days", R"(["a"])") + qwen("hot", "{a"),
                   city + qwen("hot", "True")},
                  {"", qwen("city", "1234567"), city + qwen("Days", "a"), city + city,
                   city + qwen("hot", "a</parameter>b")});
  expect_language(styled(R"("glm_xml")", R"({"additionalProperties": {"enum": ["a", 1]}})"),
                  {"", "<arg_key>k</arg_key><arg_value>a</arg_value>"},
                  {"<arg_key>k</arg_key><arg_value>\"a\"</arg_value>"});
  const std::string own =
      R"({"before_key": "", "before_value": "<call>", "after_value": "<call>", "separator": "&"})";
  expect_language(styled(own, kWeather), {"city<call>a&<call>&Days<call>[]<call>"},
                  {"city<call>a<call>&"});
}

TEST(StructuralTags, ASchemaThatIsNotStrictKeepsWhatItCanAndNeverFails) {
  const auto loose = [](const std::string& schema) { return styled(R"("json")", schema, false); };
  expect_language(loose(R"({"required": ["a"], "properties": {"b": 7, "c": {"$ref": "elsewhere"},
      "a": {"type": "array", "uniqueItems": true, "items": {"type": "string", "pattern": "(?<=a)b"}}}})"),
                  {R"({"b": 1, "c": [], "a": ["x", "y"]})"}, {"{}", R"({"a": [1]})"});
  for (const char* hopeless : {"false", R"({"$ref": "#"})", R"({"minLength": 1e9})",
                               R"({"type": "array", "minItems": 1, "items": {"$ref": "#"}})"}) {
    expect_language(loose(hopeless), {"{}", R"({"a": [1]})"}, {"[]"});
  }
}

TEST(StructuralTags, NameWhatIsWrongAndWhere) {
  const std::pair<std::string, const char*> cases[] = {
      {"[]", "at '#' must be an object"},
      {R"({"type": "structural_tag"})", "'#/format' must be an object, but is missing"},
      {R"({"type": "or", "elements": [{"type": "ebnf"}]})", "'#/elements/0/type' must be const_"},
      {R"({"type": "or", "elements": []})", "no output can satisfy the structural tag"},
      {R"({"type": "any_text", "excludes": [""]})", "not empty"},
      {R"({"type": "repeat", "min": 2, "max": 1})", "'#/max' must be from 2"},
      {R"({"type": "triggered_tags", "triggers": ["a"], "tags": [{"begin": "b"}]})", "a trigger"},
      {styled(R"({"values": "yaml"})", "{}"), "must be json or python"},
      {styled(R"("yaml")", "{}"), "must be json, gemma"},
      {styled(R"("python")", R"({"type": "null"})"), "satisfy the schema at '#/json_schema'"},
      {styled(R"("json")", R"({"type": 1})"), "'type' at '#' must be"},
      {std::string(3 << 20, ' '), "at most 2097152 bytes"},
  };
  for (const auto& [source, expected] : cases) {
    EXPECT_THAT(refusal(tag(source)), testing::HasSubstr(expected));
  }
}

}  // namespace
}  // namespace paceline::test
