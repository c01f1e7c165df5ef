#include "openai/turn_fields.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "options/tables.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::openai {
namespace {

std::string either_of(std::span<const std::string_view> words) {
  std::string list;
  for (const std::string_view& word : words) {
    chat::append_text(list, &word == &words.back() ? " or " : ", ", quote_for_error(word));
  }
  return list;
}

ReasoningEffort read_effort(const Field& effort) {
  if (effort.is_one_of(R"(["minimal"])")) return ReasoningEffort::low;
  if (effort.is_one_of(R"(["max"])")) return ReasoningEffort::xhigh;
  const auto* found = std::ranges::find(kReasoningEfforts, effort.as_string());
  if (found == std::end(kReasoningEfforts)) effort.refuse(either_of(kReasoningEfforts));
  return static_cast<ReasoningEffort>(found - std::begin(kReasoningEfforts));
}

void read_budget(const Field& budget, SamplingParams& params) {
  if (!budget) return;
  if (budget.as_int() < 0) budget.refuse("0 or more");
  params.thinking_token_budget = budget.as_int();
}

}  // namespace

std::string read_text(const Field& content, std::initializer_list<std::string_view> text_types) {
  if (content.is_string()) return content.as_string();
  if (!content.is_array()) content.refuse("a string or an array of text parts");
  std::string text;
  for (std::size_t i = 0; i < content.size(); ++i) {
    const Field part = content.at(i);
    const std::string& type = part["type"].as_string();
    if (std::ranges::count(text_types, type) == 0) refuse_part(part["type"], either_of(text_types));
    if (i > 0) text += '\n';
    text += part[type == "refusal" ? "refusal" : "text"].as_string();
  }
  return text;
}

void refuse_part(const Field& type, std::string_view expected) {
  for (const char* medium : {"image", "audio", "video", "file", "document"}) {
    if (type.as_string().find(medium) == std::string::npos) continue;
    fail(ErrorKind::invalid_argument,
         "{} must be {}, not {}: Paceline reads only text, and no {} input", type.name(), expected,
         quote_for_error(type.as_string()), medium);
  }
  type.refuse(expected);
}

const std::string& read_one_of(const Field& word, std::initializer_list<std::string_view> words) {
  if (std::ranges::count(words, word.as_string()) == 0) word.refuse(either_of(words));
  return word.as_string();
}

std::string read_arguments(const Field& arguments) {
  if (!arguments) return "{}";
  const std::string text =
      arguments.is_string() ? arguments.as_string() : print_json(arguments.json());
  if (text.empty()) return "{}";
  try {
    if (const Json object = parse_body(text); object.is_object()) {
      std::string json = print_json(object);
      parse_body("[[[[" + json + "]]]]");  // It will lie this deep in its message.
      return json;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the model is shown what it wrote.
  }
  return print_json({{"invalid_arguments", text}});
}

std::string read_text_argument(const Field& input) {
  return print_json({{chat::kTextArgument, input.as_string()}});
}

void read_thinking(ObjectReader& body, chat::Conversation& conversation, Chat& chat,
                   SamplingParams& params) {
  bool is_off = false;
  const auto turn = [&](bool on) { (on ? conversation.wants_thinking : is_off) = true; };
  const auto set_effort = [&](const Field& effort) {
    if (effort) chat.reasoning_effort = read_effort(effort);
  };
  if (const Field think = body.take("think")) {  // Ollama
    think.is_string() ? set_effort(think) : turn(think.as_bool());
  }
  if (const Field enabled = body.take("enable_thinking")) turn(enabled.as_bool());  // Qwen
  if (const Field thinking = body.take("thinking"); thinking.is_bool()) {
    turn(thinking.as_bool());
  } else if (thinking) {  // Anthropic, DeepSeek and GLM
    turn(read_one_of(thinking["type"], {"enabled", "disabled", "adaptive", "between_tools"}) !=
         "disabled");
    read_budget(thinking["budget_tokens"], params);
  }
  if (const Field config = body.take("output_config")) set_effort(config["effort"]);
  if (const Field reasoning = body.take("reasoning")) {  // Responses and OpenRouter
    set_effort(reasoning["effort"]);
    if (reasoning["enabled"]) turn(reasoning["enabled"].as_bool());
    read_budget(reasoning["max_tokens"], params);
  }
  set_effort(body.take("reasoning_effort"));
  if (is_off) chat.reasoning_effort = ReasoningEffort::none;
}

}  // namespace paceline::openai
