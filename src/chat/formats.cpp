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
                      "<|channel|>commentary <|constrain|>json<|message|>"},
       .close = "<|call|>"},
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
      {.name = "seed",
       .open = {"<seed:tool_call>"},
       .lead = "\n",
       .before_name = {"<function="},
       .after_name = {">\n"},
       .arguments = {Style::tags, "<parameter=", ">", "</parameter>\n"},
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
       .arguments = {.style = Style::gemma, .quote = "<|\"|>"},
       .close = "<tool_call|>",
       .between_groups = "",
       .handover = "<|tool_response>"},
      of_python_calls({.name = "lfm2",
                       .open = {"<|tool_call_start|>"},
                       .lead = "[",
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
    for (const auto& part : {json_formats(), tag_formats(), literal_formats()}) {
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
