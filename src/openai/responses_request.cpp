#include "openai/responses_request.h"

#include <nlohmann/json.hpp>

#include "openai/constraint.h"
#include "openai/tools.h"
#include "openai/turn_fields.h"
#include "support/error.h"

namespace paceline::openai {
namespace {

/// A stream repeats its settings three times, while other streams wait.
constexpr std::size_t kMaxSettingBytes = std::size_t{1} << 20;

std::string read_item_text(const Field& content) {
  return read_text(content, {"input_text", "output_text", "text", "refusal"});
}

/// Reasoning, text and calls are items of their own here, and parts of one turn to a template.
chat::Turn& assistants_turn(std::vector<chat::Turn>& turns, bool begins_reply) {
  const bool goes_on =
      !turns.empty() && turns.back().role == "assistant" &&
      !(begins_reply && !turns.back().content.empty() && turns.back().calls.empty());
  return goes_on ? turns.back() : turns.emplace_back(chat::Turn{.role = "assistant"});
}

void add_message_item(const Field& item, std::vector<chat::Turn>& turns) {
  const std::string& role = read_one_of(item["role"], {"user", "assistant", "system", "developer"});
  std::string text = read_item_text(item["content"]);
  if (role == "assistant")
    return chat::append_text(assistants_turn(turns, true).content, "\n", text);
  turns.push_back({role, std::move(text)});
}

void add_reasoning_item(const Field& item, std::vector<chat::Turn>& turns) {
  for (const char* name : {"content", "summary"}) {
    const std::string text =
        item[name] ? read_text(item[name], {"reasoning_text", "summary_text", "text"}) : "";
    if (!text.empty()) return chat::append_text(assistants_turn(turns, true).reasoning, "\n", text);
  }
}

void add_item(const Field& item, chat::Conversation& conversation) {
  std::vector<chat::Turn>& turns = conversation.turns;
  const std::string type = item["type"] ? item["type"].as_string() : "message";
  if (type == "message") {
    add_message_item(item, turns);
  } else if (type == "reasoning") {
    add_reasoning_item(item, turns);
  } else if (type == "function_call" || type == "custom_tool_call") {
    assistants_turn(turns, false)
        .calls.push_back({shown_name(item, conversation),
                          type == "function_call" ? read_arguments(item["arguments"])
                                                  : read_text_argument(item["input"]),
                          item["call_id"].as_string()});
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    turns.push_back({.role = "tool",
                     .content = item["output"] ? read_item_text(item["output"]) : "",
                     .call_id = item["call_id"].as_string()});
  } else if (type == "additional_tools") {
    read_tools(item["tools"], HostedTools::left_out, conversation);
  } else if (type == "item_reference") {
    fail(ErrorKind::invalid_argument,
         "{} is 'item_reference', but nothing is stored here; set store to false in the client, so "
         "that it sends whole items",
         item["type"].name());
  } else if (!type.ends_with("_call") && !type.ends_with("_output")) {  // Those of hosted tools.
    refuse_part(item["type"], "'message', 'function_call', 'function_call_output' or 'reasoning'");
  }
}

void refuse_stored_state(ObjectReader& body) {
  for (const char* name : {"previous_response_id", "conversation", "prompt", "background"}) {
    const Field field = body.take(name);
    if (!field || field.is_one_of("[false]")) continue;
    fail(ErrorKind::invalid_argument,
         "{} is not supported, because nothing is stored; send the whole conversation as input",
         name);
  }
}

std::optional<int> read_included_logprobs(ObjectReader& body) {
  body.take("logprobs");
  const Field top = body.take("top_logprobs");
  const int count = top ? top.as_int() : 0;
  bool wanted = count != 0;
  if (const Field include = body.take("include")) {
    for (std::size_t i = 0; i < include.size(); ++i) {
      wanted |= include.at(i).as_string() == "message.output_text.logprobs";
    }
  }
  return wanted ? std::optional(count) : std::nullopt;
}

Json repeated_settings(ObjectReader& body) {
  Json settings = {{"instructions", nullptr},
                   {"max_output_tokens", nullptr},
                   {"metadata", Json::object()},
                   {"parallel_tool_calls", true},
                   {"reasoning", nullptr},
                   {"temperature", nullptr},
                   {"text", {{"format", {{"type", "text"}}}}},
                   {"tool_choice", "auto"},
                   {"tools", Json::array()},
                   {"top_p", nullptr}};
  for (auto& [key, value] : settings.get_ref<Json::object_t&>()) {
    if (const Field given = body.take(key)) value = given.json();
    // The context limit bounds the instructions.
    if (key != "instructions" && print_json(value).size() > kMaxSettingBytes) {
      fail(ErrorKind::invalid_argument, "{} may have at most {} bytes", key, kMaxSettingBytes);
    }
  }
  return settings;
}

}  // namespace

chat::Conversation read_responses_conversation(ObjectReader& body) {
  refuse_stored_state(body);
  if (body.take("messages")) {
    fail(ErrorKind::invalid_argument, "messages is for /v1/chat/completions; use input");
  }
  chat::Conversation conversation;
  read_tools(body.take("tools"), HostedTools::left_out, conversation);
  if (const Field instructions = body.take("instructions");
      instructions && !instructions.as_string().empty()) {
    conversation.turns.push_back({"system", instructions.as_string()});
  }
  const Field input = body.take("input");
  if (input.is_string()) {
    conversation.turns.push_back({"user", input.as_string()});
  } else {
    if (!input.is_array()) input.refuse("a string or an array of items");
    for (std::size_t i = 0; i < input.size(); ++i) add_item(input.at(i), conversation);
  }
  if (conversation.turns.empty())
    fail(ErrorKind::invalid_argument, "input must hold at least one message");
  read_tool_choice(body, conversation);
  return conversation;
}

void read_responses_options(ObjectReader& body, ParsedRequest& parsed) {
  SamplingParams& params = parsed.request.params;
  // A prompt is never cut, whatever `truncation` says: one that is too long is refused.
  for (const char* name : {"truncation", "max_tool_calls", "client_metadata"}) body.take(name);
  if (const Field n = body.take("n"); n && n.as_int() != 1) n.refuse("1");
  if (const Field limit = body.take("max_output_tokens")) {
    if (limit.as_int() < 0) limit.refuse("0 or more");
    params.max_tokens = limit.as_int();
  }
  if (const Field text = body.take("text"); text && text["format"]) {
    params.constraint = format_constraint(text["format"]);
  }
  params.logprobs = read_included_logprobs(body);
  parsed.shape.settings = std::make_shared<const Json>(repeated_settings(body));
}

}  // namespace paceline::openai
