#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "error_message.h"
#include "support/unicode.h"
#include "text/chat_template.h"

namespace paceline {
namespace {

using ::testing::HasSubstr;

constexpr std::string_view kTurns =
    "{% for m in messages %}<{{ m.role }}>\n{{ m.content|trim }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<go>{% endif %}";

std::string rendered(std::string_view source, const Chat& chat = {.messages = {{"user", "hi"}}}) {
  return ChatTemplate(source, {}).render(chat).str();
}

std::string chat_refusal(const Chat& chat, std::string_view source = kTurns) {
  return error_message(ErrorKind::invalid_argument, [&] { rendered(source, chat); });
}

std::string template_refusal(std::string_view source) {
  return chat_refusal({.messages = {{"user", "hi"}}}, source);
}

std::string times(std::string_view text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

TEST(ChatTemplate, DeveloperIsSystemUnlessTheTemplateKnowsIt) {
  const Chat chat{.messages = {{"developer", "a"}, {"user", "b"}}};
  EXPECT_EQ(rendered(kTurns, chat), "<system>\na<end><user>\nb<end><go>");
  EXPECT_EQ(rendered("{{ messages[0].role == 'developer' }}", chat), "True");
}

TEST(ChatTemplate, ContinuesAFinalMessageWhateverItHolds) {
  const auto continued = [](const char* content) {
    return rendered(kTurns, {.messages = {{"assistant", content}}, .continue_final_message = true});
  };
  EXPECT_EQ(continued("end"), "<assistant>\nend") << "the text is in the turn's ending too";
  EXPECT_EQ(continued(" a \n"), "<assistant>\na");
  EXPECT_EQ(continued(""), "<assistant>\n");
  EXPECT_THAT(chat_refusal({.messages = {{"user", "a"}}, .continue_final_message = true}, "x"),
              HasSubstr("leaves the final message out"));
}

TEST(ChatTemplate, NamesTheFieldOfAMalformedChat) {
  const Message hi{"user", "hi"};
  EXPECT_THAT(chat_refusal({}), HasSubstr("messages must not be empty"));
  EXPECT_THAT(chat_refusal({{hi, {"usr", ""}}}), HasSubstr("messages[1].role"));
  EXPECT_THAT(chat_refusal({{{"user", "", "[]"}}}), HasSubstr("messages[0].extra_json"));
  EXPECT_THAT(chat_refusal({{{"user", "", R"({"role": "x"})"}}}), HasSubstr("not set `role`"));
  EXPECT_THAT(chat_refusal({{hi}, "{"}), HasSubstr("chat_template_kwargs"));
  EXPECT_THAT(chat_refusal({{hi}, R"({"messages": []})"}), HasSubstr("not set `messages`"));
  EXPECT_THAT(chat_refusal({{hi}, "{\"a\":" + times("[", 100'000)}), HasSubstr("nested"));
}

TEST(ChatTemplate, ErrorsGiveTheLineAndTheCause) {
  EXPECT_THAT(template_refusal("\n\n{{ raise_exception('Roles\nalternate') }}"),
              HasSubstr("line 3: Roles alternate"));
  EXPECT_THAT(template_refusal("{# \n #}{{ messages[0].name.first }}"),
              HasSubstr("line 2: a dict has no attribute 'name'"));
  EXPECT_THAT(template_refusal("{{ 1|urlize }}"), HasSubstr("filter 'urlize' is not supported"));
  EXPECT_THAT(template_refusal("{% extends 'a' %}"), HasSubstr("tag 'extends'"));
  EXPECT_THAT(template_refusal("{{ 2 ** 63 }}"), HasSubstr("64 bits"));
  EXPECT_THAT(template_refusal("\xFF"), HasSubstr("not valid UTF-8"));
}

TEST(TemplateLimits, NestingOfEveryKind) {
  for (const char* unit : {"(", "[", "not ", "-", "f(", "a[", "1 if 1 else "}) {
    EXPECT_THAT(template_refusal("{{ " + times(unit, 2000) + "1 }}"), HasSubstr("nested")) << unit;
  }
  for (const char* unit : {".a", "|trim", "()", " if 1"}) {
    EXPECT_THAT(template_refusal("{{ a" + times(unit, 2000) + " }}"), HasSubstr("nested")) << unit;
  }
  EXPECT_THAT(template_refusal(times("{% if 1 %}", 2000)), HasSubstr("nested"));
  EXPECT_THAT(template_refusal("{% set " + times("(", 2000) + " %}"), HasSubstr("nested"));
  EXPECT_EQ(rendered("{{ 0" + times(" + 1", 2000) + " }}"), "2000") << "a chain does not nest";
}

TEST(TemplateLimits, Recursion) {
  EXPECT_THAT(template_refusal("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"),
              HasSubstr("calls are nested"));
  EXPECT_THAT(template_refusal("{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}"),
              HasSubstr("calls are nested"));
  EXPECT_THAT(template_refusal("{{ 'a'|map(*['map'] * 100000) }}"), HasSubstr("nested"));
  for (const std::string value : {"[ns.x]", "{1: ns.x}", "[ns.x].index"}) {
    EXPECT_THAT(template_refusal("{% set ns = namespace(x=1) %}{% for i in range(9999) %}"
                                 "{% set ns.x = " +
                                 value + " %}{% endfor %}"),
                HasSubstr("a value is nested"));
  }
}

TEST(TemplateLimits, StepsAndSizes) {
  EXPECT_THAT(template_refusal("{% set s = 'a' * 2**16 %}{% for i in range(99999) %}{{ s == s }}"
                               "{% endfor %}"),
              HasSubstr("steps"));
  for (const std::string text : {"'a' * 10**15", "'a'|center(10**15)", "[s, s]|join * 2**20",
                                 "s|replace('a', s)", "[1]|tojson(indent=10**15)"}) {
    EXPECT_THAT(template_refusal("{% set s = 'a' * 2**14 %}{{ " + text + " }}"), HasSubstr("MiB"));
  }
  EXPECT_THAT(template_refusal("{% set s = 'a' * 2**14 %}{% for c in s %}{{ s }}{% endfor %}"),
              HasSubstr("MiB"));
  EXPECT_THAT(template_refusal("{{ [1] * 10**15 }}"), HasSubstr("items"));
  EXPECT_THAT(template_refusal("{{ [1]|slice(10**15) }}"), HasSubstr("items"));
  EXPECT_THAT(template_refusal(std::string(2 << 20, 'a')), HasSubstr("the limit is"));
}

/// The sanitizers check these for leaks and for use after free.
TEST(TemplateLimits, ValuesThatHoldThemselvesOrOutliveTheirBlock) {
  EXPECT_EQ(
      rendered("{% set ns = namespace() %}{% set ns.me = [ns] %}"
               "{% for x in [1] %}{{ loop.changed(loop) }}{% set ns.loop = loop %}{% endfor %}"
               "{{ ns.loop.index }}"),
      "True1");
  EXPECT_THAT(template_refusal("{% set ns = namespace() %}{% with %}{% macro f() %}{% endmacro %}"
                               "{% set ns.f = f %}{% endwith %}{{ ns.f() }}"),
              HasSubstr("after the end of the block"));
}

TEST(ChatTemplate, ADamagedTemplateGivesValidTextOrAnError) {
  const std::string whole =
      "{%- macro f(a, b='é\\u00e9\\n') -%}{{ a[1:-1:2] ~ b|indent(2) }}{% endmacro %}{# c #}\n"
      "{% for k, v in {'k': [0x1F, 2.5e1]}.items() if v %}{{ '%5s' % k }}{{ v|tojson }}{% endfor %}"
      "{% raw %}{{{% endraw %}{{ f('añb').split('ñ')[-1] + '{:é>4}'.format(7 // 2) }}";
  const std::string_view symbols = "{}%#-+'\\()[]|.,:*09 \n";
  std::mt19937 random(1);
  int succeeded = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string source = whole;
    source.replace(random() % source.size(), random() % 3, random() % 2,
                   symbols[random() % symbols.size()]);
    if (round % 10 == 0) source.resize(random() % source.size());
    try {
      ASSERT_EQ(find_invalid_utf8(rendered(source)), std::nullopt) << source;
      ++succeeded;
    } catch (const Error& error) {
      ASSERT_EQ(find_invalid_utf8(error.what()), std::nullopt) << source;
    }
  }
  EXPECT_GT(succeeded, 250);
}

}  // namespace
}  // namespace paceline
