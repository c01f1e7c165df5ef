#include <gmock/gmock.h>

#include <random>

#include "chat/reply_parser.h"

namespace paceline::chat {
namespace {

const CallFormat& format_named(std::string_view name) {
  return *std::ranges::find(call_formats(), name, &CallFormat::name);
}

/// Of a model whose own format is `own`, with the tools f and g.
ReplySyntax syntax_of(std::string_view own, const std::string& parameters = "{}") {
  ReplySyntax syntax{.thinking = Thinking::if_opened,
                     .thinking_format = thinking_formats().front(),
                     .tools = {{"f", "", parameters}, {"g", "", parameters}},
                     .formats = {format_named(own)},
                     .has_grammar = true};
  for (const CallFormat& format : call_formats()) {
    if (format.is_common) syntax.formats.push_back(format);
  }
  return syntax;
}

/// As "R:reasoning|T:content|F:name|A:arguments", and then "!" if the calls are whole.
std::string parse_pieces(const std::vector<std::string_view>& pieces, const ReplySyntax& syntax) {
  ReplyParser parser(syntax);
  std::string shown;
  char last = '\0';
  const auto show = [&] {
    for (const Event& event : parser.take_events()) {
      const char kind = "RTFA"[static_cast<int>(event.kind)];
      if (kind != last || kind == 'F') shown += std::string{'|', kind, ':'};
      shown += event.text;
      last = kind;
    }
  };
  for (const std::string_view piece : pieces) {
    parser.feed(piece);
    show();
  }
  parser.finish();
  show();
  return shown.substr(shown.empty() ? 0 : 1) + (parser.has_whole_calls() ? "!" : "");
}

/// Also checks the split into bytes.
std::string parsed(std::string_view text, const ReplySyntax& syntax = syntax_of("hermes")) {
  std::string whole = parse_pieces({text}, syntax);
  std::vector<std::string_view> bytes;
  bytes.reserve(text.size());
  for (std::size_t at = 0; at < text.size(); ++at) bytes.push_back(text.substr(at, 1));
  EXPECT_EQ(parse_pieces(bytes, syntax), whole);
  return whole;
}

TEST(Reply, TheCommonFormsAreReadFromAnyModel) {
  const std::string arguments = R"({"a":["}\"</tool_call>\\",{"é":1}]})";
  for (std::string form : {
           "<tool_call>\n{\"name\": \"f\", \"arguments\": @}\n</tool_call>\n",
           R"(<tool_call>{"name": "f", "arguments": @</tool_call>)",
           R"(<tool_call>{"name": "f", "arguments": @})",
           " {\n  \"name\": \"f\",\n  \"parameters\": @\n}",
           R"(<|python_tag|>{"type": "function", "name": "f", "parameters": @})",
           R"([TOOL_CALLS] [{"name": "f", "arguments": @, "id": "a1b2c3d4e"}])",
           "[TOOL_CALLS]f[ARGS]@",
           "[TOOL_CALLS]f[CALL_ID]a1b2c3d4e[ARGS]@",
       }) {
    form.replace(form.find('@'), 1, arguments);
    for (const char* own : {"hermes", "llama", "gemma4"}) {
      EXPECT_EQ(parsed(form, syntax_of(own)), "F:f|A:" + arguments + "!") << form;
    }
  }
}

TEST(Reply, ACallThatNoGrammarHeldIsTextUnlessItIsSurelyValid) {
  ReplySyntax strict = syntax_of("gemma4");
  strict.tools[0].strict = true;
  for (const std::string text : {R"([TOOL_CALLS]g[ARGS]{"x": oops})", R"([TOOL_CALLS]g[ARGS]{"x")",
                                 R"([TOOL_CALLS]g[ARGS]5)", R"([TOOL_CALLS]f[ARGS]{})"}) {
    EXPECT_EQ(parsed(text, strict), "T:" + text);
  }
}

TEST(Reply, ParallelCallsStayApart) {
  ReplySyntax single = syntax_of("hermes");
  single.parallel_calls = false;
  for (
      const char* text : {
          R"(<tool_call>{"name":"g","arguments":{"x":1}}</tool_call> <tool_call>{"name":"g","arguments":{}}</tool_call>)",
          R"({"name":"g","parameters":{"x":1}}; {"name":"g","parameters":{}})",
          R"([TOOL_CALLS][{"name":"g","arguments":{"x":1}}, {"name":"g","arguments":{}}])",
          R"([TOOL_CALLS]g[ARGS]{"x":1}[TOOL_CALLS]g[ARGS]{})",
      }) {
    EXPECT_EQ(parsed(text), R"(F:g|A:{"x":1}|F:g|A:{}!)");
    EXPECT_EQ(parsed(text, single), R"(F:g|A:{"x":1}!)");
  }
}

TEST(Reply, ReasoningAndContentSurroundCalls) {
  const std::string call = R"(<tool_call>{"name":"f","arguments":{}}</tool_call>)";
  EXPECT_EQ(parsed("\n<think>\nIs a </b <</thin?\n</think>\n\nYes.\n" + call + "\nDone"),
            "R:Is a </b <</thin?|T:Yes.|F:f|A:{}|T:Done!");
  EXPECT_EQ(parsed("<think>\n\n</think>\n\nHi"), "T:Hi");
  EXPECT_EQ(parsed("<think>cut </thi"), "R:cut </thi");
  EXPECT_EQ(parsed("<think>" + call + "</think>"), "R:" + call);
  EXPECT_EQ(parsed("hm\n</think>\nHi", {Thinking::already, thinking_formats()[0]}), "R:hm|T:Hi");
  EXPECT_EQ(parsed("<think>a</think>", {}), "T:<think>a</think>");
}

TEST(Reply, HarmonysChannelsAreSorted) {
  ReplySyntax syntax = syntax_of("harmony");
  syntax.thinking_format = thinking_formats().back();
  const std::string thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant";
  EXPECT_EQ(parsed(thought + "<|channel|>final<|message|>Hi<|return|>", syntax), "R:Hm.|T:Hi");
  for (const std::string head :
       {"<|channel|>commentary to=functions.f <|constrain|>json",
        "<|channel|>analysis to=functions.f", " to=functions.f<|channel|>commentary json"}) {
    const std::string call = head + "<|message|>{}<|call|>";
    EXPECT_EQ(parsed(call, syntax), "F:f|A:{}!");
    const std::string before =
        thought + "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant";
    EXPECT_EQ(parsed(before + call, syntax), "R:Hm.|T:Wait.|F:f|A:{}!");
  }
}

TEST(Reply, RawTextIsTypedByTheSchema) {
  const char* const cases[][3] = {
      {R"({"type": "string"})", " 5\n", R"(" 5\n")"},
      {R"({"type": "integer"})", "5", "5"},
      {R"({"type": "boolean"})", "True", "true"},
      {R"({"type": "array"})", R"([None, 'a"b'])", R"([null,"a\"b"])"},
      {R"({"type": ["string", "null"]})", "null", "null"},
      {R"({"type": ["string", "null"]})", "5", R"("5")"},
      {R"({"type": ["string", "null"]})", "\"a\"", R"("\"a\"")"},
      {R"({"enum": ["1", 2]})", "1", R"("1")"},
      {R"({"enum": ["1", 2]})", "2", "2"},
      {R"({"anyOf": [{"type": "string"}, {"minimum": 5}]})", "3", R"("3")"},
      {R"({"$ref": "#/$defs/word"})", "true", R"("true")"},
      {R"({"$ref": "#/properties/x"})", "{}", "{}"},
      {"{}", "1, w=2", R"("1, w=2")"},
      {"{}", "1) or so", R"json("1) or so")json"},
      {"{}", "", R"("")"},
  };
  for (const auto& [schema, raw, json] : cases) {
    const std::string parameters =
        R"({"$defs": {"word": {"type": "string"}}, "properties": {"x": )" + std::string(schema) +
        "}}";
    EXPECT_EQ(parsed("<tool_call>\n<function=f>\n<parameter=x>\n" + std::string(raw) +
                         "\n</parameter>\n</function>\n</tool_call>",
                     syntax_of("qwen_xml", parameters)),
              R"(F:f|A:{"x":)" + std::string(json) + "}!");
  }
}

TEST(Reply, AToolThatTakesTextGetsItBare) {
  ReplySyntax syntax = syntax_of("mistral");
  syntax.tools[0].takes_text = true;
  EXPECT_EQ(parsed(R"([TOOL_CALLS]f[ARGS]{"input": "a\n\"b\""})", syntax), "F:f|A:a\n\"b\"!");
}

TEST(Reply, AnAnswerUnderASchemaHoldsNoCall) {
  ReplySyntax syntax = syntax_of("mistral");
  syntax.calls_after_text = false;
  EXPECT_EQ(parsed(R"(["[TOOL_CALLS]f[ARGS]{}"])", syntax), R"(T:["[TOOL_CALLS]f[ARGS]{}"])");
}

TEST(Reply, ACutCallIsNeverWhole) {
  const std::string first = R"(<tool_call>{"name":"f","arguments":{}}</tool_call><tool_call>)";
  const std::string call = R"({"name": "g", "arguments": {"x": {}})";
  for (std::size_t size = 0; size < call.size(); ++size) {
    EXPECT_FALSE(parsed(first + call.substr(0, size)).ends_with('!')) << size;
  }
  EXPECT_EQ(parsed(R"({"name": "g", "parameters": {"x)", syntax_of("llama")), R"(F:g|A:{"x)");
}

TEST(Reply, TextWithoutACallComesOutUnchanged) {
  const std::vector<std::string> words = {"<tool_call>",
                                          "</tool_call>",
                                          "[TOOL_CALLS]",
                                          "<|python_tag|>",
                                          "[ARGS]",
                                          "<thin",
                                          "<",
                                          "[",
                                          "]",
                                          "{",
                                          "}",
                                          "\"",
                                          "\\",
                                          " ",
                                          "\n",
                                          "é",
                                          R"({"name":"h")",
                                          R"(,"arguments":{)",
                                          "</think>"};
  std::mt19937 random(1);
  for (int round = 0; round < 400; ++round) {
    std::string text;
    for (auto count = 1 + random() % 8; count > 0; --count) text += words[random() % words.size()];
    ASSERT_EQ(parsed(text, syntax_of(call_formats()[round % call_formats().size()].name)),
              "T:" + text);
  }
  const std::string mention = R"(Write {"name": "f", "parameters": {}} to call it.)";
  EXPECT_EQ(parsed(mention), "T:" + mention);
  const std::string deep = R"({"name":"f","parameters":{"x":)" + std::string(100'000, '[') +
                           std::string(100'000, ']') + "}}";
  EXPECT_EQ(parse_pieces({deep}, syntax_of("hermes")), "T:" + deep);
}

}  // namespace
}  // namespace paceline::chat
