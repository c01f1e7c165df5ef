#include <gmock/gmock.h>

#include <random>

#include "openai/reply_parser.h"

namespace paceline::openai {
namespace {

const ReplySyntax kWithTools{.thinking = Thinking::if_opened, .tools = {"f", "g"}};

/// As "R:reasoning|T:content|F:name|A:arguments", and then "!" if the calls are whole.
std::string parse_pieces(const std::vector<std::string_view>& pieces, const ReplySyntax& syntax) {
  ReplyParser parser(syntax);
  std::string shown;
  char last = '\0';
  const auto show = [&] {
    for (const ReplyDelta& delta : parser.take_deltas()) {
      const char kind = "RTFA"[static_cast<int>(delta.kind)];
      if (kind != last || kind == 'F') shown += std::string{'|', kind, ':'};
      shown += delta.text;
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

/// Also checks every split in two, and the split into bytes.
std::string parsed(std::string_view text, const ReplySyntax& syntax = kWithTools) {
  std::string whole = parse_pieces({text}, syntax);
  std::vector<std::string_view> bytes;
  for (std::size_t at = 0; at < text.size(); ++at) {
    EXPECT_EQ(parse_pieces({text.substr(0, at), text.substr(at)}, syntax), whole) << at;
    bytes.push_back(text.substr(at, 1));
  }
  EXPECT_EQ(parse_pieces(bytes, syntax), whole);
  return whole;
}

TEST(Reply, EveryFormGivesTheSameCall) {
  const std::string arguments = R"({"a":["}\"</tool_call>\\",{"é":1}]})";
  for (std::string form : {
           "<tool_call>\n{\"name\": \"f\", \"arguments\": @}\n</tool_call>\n",
           R"(<tool_call>{"arguments": @, "name": "f"}</tool_call>)",
           R"(<tool_call>[{"name": "f", "arguments": @}]</tool_call>)",
           R"(<tool_call>{"name": "f", "arguments": @</tool_call>)",
           R"(<tool_call>{"name": "f", "arguments": @})",
           R"( {"name": "f", "parameters": @})",
           R"(<|python_tag|>{"type": "function", "name": "f", "parameters": @})",
           R"([TOOL_CALLS] [{"name": "f", "arguments": @, "id": "a1b2c3d4e"}])",
           R"([{"name": "f", "arguments": @}])",
           "[TOOL_CALLS]f[ARGS]@",
           "[TOOL_CALLS]f[CALL_ID]a1b2c3d4e[ARGS]@",
       }) {
    EXPECT_EQ(parsed(form.replace(form.find('@'), 1, arguments)), "F:f|A:" + arguments + "!")
        << form;
  }
  EXPECT_EQ(parsed(R"({"name": "f"})"), "F:f|A:{}!");
  EXPECT_EQ(parsed(R"({"name": "f", "arguments": "{\"a\": 1}"})"), R"(F:f|A:{"a": 1}!)");
}

TEST(Reply, ParallelCallsStayApart) {
  ReplySyntax single = kWithTools;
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
  EXPECT_EQ(parsed("\n<think>\nIs a </b "
                   "<</thin?\n</think>\n\nYes.\n<tool_call>{\"name\":\"f\"}</tool_call>\nDone"),
            "R:Is a </b <</thin?|T:Yes.|F:f|A:{}|T:Done!");
  EXPECT_EQ(parsed("<think>\n\n</think>\n\nHi"), "T:Hi");
  EXPECT_EQ(parsed("<think>cut </thi"), "R:cut </thi");
  EXPECT_EQ(parsed(R"(<think>{"name":"f"}</think>{"name":"g"})"), R"(R:{"name":"f"}|F:g|A:{}!)");
  EXPECT_EQ(parsed("hm\n</think>\nHi", {.thinking = Thinking::already}), "R:hm|T:Hi");
  EXPECT_EQ(parsed("<think>a</think>", {}), "T:<think>a</think>");
}

TEST(Reply, ACutCallIsNeverWhole) {
  const std::string first = R"(<tool_call>{"name":"f"}</tool_call><tool_call>)";
  const std::string call = R"({"name": "g", "arguments": {"x": {}})";
  for (std::size_t size = 1; size < call.size(); ++size) {
    EXPECT_FALSE(parsed(first + call.substr(0, size)).ends_with('!')) << size;
  }
  EXPECT_EQ(parsed(R"({"name": "g", "arguments": {"x)"), R"(F:g|A:{"x)");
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
    ASSERT_EQ(parsed(text), "T:" + text);
  }
  const std::string mention = R"(Write {"name": "f"} to call it.)";
  EXPECT_EQ(parsed(mention), "T:" + mention);
  const std::string deep =
      R"({"name":"f","x":)" + std::string(100'000, '[') + std::string(100'000, ']') + "}";
  EXPECT_EQ(parse_pieces({deep}, kWithTools), "T:" + deep);
}

}  // namespace
}  // namespace paceline::openai
