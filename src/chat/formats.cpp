#include "chat/formats.h"

#include <utility>

namespace paceline::chat {
namespace {

using Style = ArgumentSyntax::Style;

/// Makes each call of `format` the object {"name": ..., "arguments": ...}.
CallFormat of_objects(CallFormat format) {
  format.before_name = {R"({"name": ")"};
  format.after_name = {R"(", "arguments": )"};
  format.after_arguments = {"}"};
  return format;
}

CallFormat of_listed_objects(CallFormat format) {
  format.lead = "[";
  format.separator = ", ";
  format.close.insert(0, "]");
  return of_objects(std::move(format));
}

CallFormat of_python_calls(CallFormat format) {
  format.after_name = {"("};
  format.arguments.style = Style::python;
  return format;
}

CallFormat mistral_list() {
  CallFormat format =
      of_listed_objects({.name = "mistral_list", .open = {"[TOOL_CALLS]"}, .is_common = true});
  format.lead = " [";
  format.after_arguments.emplace_back(R"(, "id": "*"})");
  return format;
}

std::vector<CallFormat> json_formats() {
  return {
      // Hermes, Qwen 2.5 and 3, SmolLM3, Granite 4.0
      of_objects({.name = "hermes",
                  .open = {"<tool_call>"},
                  .lead = "\n",
                  .close = "\n</tool_call>",
                  .between_groups = "\n",
                  .hint = "<tool_call>\n{\"name\"",
                  .is_common = true}),
      mistral_list(),
      {.name = "mistral",
       .open = {"[TOOL_CALLS]"},
       .after_name = {"[ARGS]", "[CALL_ID]*[ARGS]"},
       .between_groups = "",
       .hint = "[TOOL_CALLS]",
       .is_common = true},
      {.name = "llama",
       .open = {"", "<|python_tag|>"},
       .before_name = {R"({"name": ")", R"({"type": "function", "name": ")"},
       .after_name = {R"(", "parameters": )", R"(", "arguments": )"},
       .after_arguments = {"}"},
       .between_groups = "; ",
       .is_common = true},
      of_listed_objects({.name = "phi4",
                         .open = {"<|tool_call|>"},
                         .close = "<|/tool_call|>",
                         .hint = "<|/tool|>"}),
      of_listed_objects({.name = "granite3", .open = {"<|tool_call|>"}, .hint = "<|tool_call|>"}),
      of_listed_objects({.name = "nemotron2", .open = {"<TOOLCALL>"}, .close = "</TOOLCALL>"}),
      // gpt-oss may name the recipient before the channel or after it.
      {.name = "harmony",
       .open = {"<|channel|>commentary to=functions.", " to=functions."},
       .after_name = {" <|constrain|>json<|message|>", "<|message|>",
                      "<|channel|>commentary<|message|>", "<|channel|>commentary json<|message|>",
                      "<|channel|>commentary <|constrain|> json<|message|>"},
       .close = "<|call|>"},
      of_objects({.name = "minimax_m1",
                  .open = {"<tool_calls>"},
                  .lead = "\n",
                  .separator = "\n",
                  .close = "\n</tool_calls>"}),
      of_objects({.name = "gigachat3",
                  .open = {"<|message_sep|>\n\nfunction call<|role_sep|>"},
                  .lead = "\n"}),
      of_objects({.name = "gigachat31", .open = {"<|function_call|>"}}),
      {.name = "functionary",
       .open = {"<function="},
       .after_name = {">"},
       .close = "</function>",
       .between_groups = ""},
      {.name = "apertus",
       .open = {"<|tools_prefix|>"},
       .lead = "[",
       .before_name = {"{\""},
       .after_name = {"\": "},
       .after_arguments = {"}"},
       .separator = ", ",
       .close = "]<|tools_suffix|>"},
  };
}

/// JSON too, with an id in each call.
std::vector<CallFormat> numbered_formats() {
  constexpr std::string_view kAnyId = "[A-Za-z0-9_-]{1,40}";
  constexpr std::string_view kNumber = "[0-9]{1,5}";
  CallFormat apriel = of_listed_objects(
      {.name = "apriel", .open = {"<tool_calls>"}, .close = "</tool_calls>", .id_pattern = kAnyId});
  apriel.after_arguments.emplace_back(R"(, "id": "*"})");
  return {
      std::move(apriel),
      {.name = "cohere",
       .open = {"<|START_ACTION|>"},
       .lead = "[\n    ",
       .before_name = {R"({"tool_call_id": "*", "tool_name": ")"},
       .after_name = {R"(", "parameters": )"},
       .after_arguments = {"}"},
       .separator = ",\n    ",
       .close = "\n]<|END_ACTION|>",
       .id_pattern = kNumber},
      {.name = "kimi_k2",
       .open = {"<|tool_calls_section_begin|>"},
       .before_name = {"<|tool_call_begin|>functions."},
       .after_name = {":*<|tool_call_argument_begin|>"},
       .after_arguments = {"<|tool_call_end|>"},
       .separator = "",
       .close = "<|tool_calls_section_end|>",
       .id_pattern = kNumber},
      {.name = "solar",
       .open = {"<|tool_calls|>"},
       .before_name = {"<|tool_call:begin|>*<|tool_call:name|>"},
       .after_name = {"<|tool_call:args|>"},
       .after_arguments = {"<|tool_call:end|>"},
       .separator = "",
       .close = "<|calls|>",
       .id_pattern = kAnyId},
  };
}

std::vector<CallFormat> tag_formats() {
  return {
      // Qwen3-Coder, Qwen 3.5 and later, Nemotron 3, Granite 4.2
      {.name = "qwen_xml",
       .open = {"<tool_call>"},
       .lead = "\n",
       .before_name = {"<function="},
       .after_name = {">\n"},
       .arguments = {Style::tags, "<parameter=", ">\n", "\n</parameter>\n"},
       .after_arguments = {"</function>"},
       .close = "\n</tool_call>",
       .between_groups = "\n"},
      {.name = "glm47",
       .open = {"<tool_call>"},
       .arguments = {Style::tags, "<arg_key>", "</arg_key><arg_value>", "</arg_value>"},
       .close = "</tool_call>",
       .between_groups = "",
       .handover = "<|observation|>"},
      {.name = "glm45",
       .open = {"<tool_call>"},
       .after_name = {"\n"},
       .arguments = {Style::tags, "<arg_key>", "</arg_key>\n<arg_value>", "</arg_value>\n"},
       .close = "</tool_call>",
       .between_groups = "\n",
       .handover = "<|observation|>"},
      {.name = "ling",
       .open = {"<tool_call>"},
       .after_name = {"\n"},
       .arguments = {Style::tags, "<arg_key>", "</arg_key>\n<arg_value>", "</arg_value>"},
       .close = "\n</tool_call>",
       .between_groups = "\n"},
      {.name = "hy3",
       .open = {"<tool_calls:opensource>"},
       .before_name = {"\n<tool_call:opensource>"},
       .after_name = {"<tool_sep:opensource>\n"},
       .arguments = {Style::tags, "<arg_key:opensource>",
                     "</arg_key:opensource>\n<arg_value:opensource>", "</arg_value:opensource>\n"},
       .after_arguments = {"</tool_call:opensource>"},
       .separator = "",
       .close = "\n</tool_calls:opensource>"},
      {.name = "minicpm5",
       .open = {"<function name=\""},
       .after_name = {"\">"},
       .arguments = {Style::tags, "<param name=\"", "\">", "</param>", Style::python, "<![CDATA[",
                     "]]>"},
       .close = "</function>",
       .between_groups = "\n"},
      {.name = "seed",
       .open = {"<seed:tool_call>"},
       .lead = "\n",
       .before_name = {"<function="},
       .after_name = {">\n"},
       .arguments = {Style::tags, "<parameter=", ">", "</parameter>\n", Style::python},
       .after_arguments = {"</function>"},
       .close = "\n</seed:tool_call>",
       .between_groups = "\n"},
      {.name = "minimax",
       .open = {"<minimax:tool_call>"},
       .lead = "\n",
       .before_name = {"<invoke name=\""},
       .after_name = {"\">\n"},
       .arguments = {Style::tags, "<parameter name=\"", "\">", "</parameter>\n"},
       .after_arguments = {"</invoke>"},
       .separator = "\n",
       .close = "\n</minimax:tool_call>"},
  };
}

std::vector<CallFormat> literal_formats() {
  return {
      {.name = "gemma4",
       .open = {"<|tool_call>"},
       .before_name = {"call:"},
       .arguments = {.style = Style::gemma, .open_quote = "<|\"|>", .close_quote = "<|\"|>"},
       .close = "<tool_call|>",
       .between_groups = "",
       .handover = "<|tool_response>"},
      of_python_calls({.name = "lfm2",
                       .open = {"<|tool_call_start|>"},
                       .lead = "[",
                       .arguments = {.has_raw_lines = true},
                       .separator = ", ",
                       .close = "]<|tool_call_end|>",
                       .hint = "List of tools: "}),
      of_python_calls({.name = "olmo3",
                       .open = {"<function_calls>"},
                       .separator = "\n",
                       .close = "</function_calls>",
                       .hint = "</functions><|im_end|>"}),
      of_python_calls(
          {.name = "pythonic", .open = {""}, .lead = "[", .separator = ", ", .close = "]"}),
  };
}

}  // namespace

std::span<const CallFormat> call_formats() {
  static const std::vector<CallFormat> all = [] {
    std::vector<CallFormat> formats;
    for (const auto& part :
         {json_formats(), numbered_formats(), tag_formats(), literal_formats()}) {
      formats.insert(formats.end(), part.begin(), part.end());
    }
    return formats;
  }();
  return all;
}

std::span<const ThinkingFormat> thinking_formats() {
  static const std::vector<ThinkingFormat> all = {
      {"<think>", "</think>"},
      {"[THINK]", "[/THINK]"},
      {"<seed:think>", "</seed:think>"},
      {"<|START_THINKING|>", "<|END_THINKING|>"},
      {"<|channel>thought", "<channel|>"},
      {.open = "<|channel|>analysis<|message|>",
       .close = "<|end|>",
       .after_close = "<|start|>assistant",
       .before_answer = "<|channel|>final<|message|>",
       .silent = {"<|start|>assistant", "<|channel|>final", "<|channel|>commentary<|message|>",
                  "<|channel|>analysis", " <|constrain|>json", "<|message|>", "<|end|>",
                  "<|return|>"}},
  };
  return all;
}

}  // namespace paceline::chat
