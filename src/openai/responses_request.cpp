#include "openai/responses_request.h"

#include <nlohmann/json.hpp>

#include "openai/constraint.h"
#include "support/error.h"

namespace paceline::openai {
namespace {

/// A stream repeats its settings three times, while other streams wait.
constexpr std::size_t kMaxSettingBytes = std::size_t{1} << 20;

Json text_message(std::string_view role, std::string text) {
  return {{"role", role}, {"content", std::move(text)}};
}

/// Parts are joined by newlines, as a chat message's are.
std::string read_item_text(const Field& content) {
  if (content.is_string()) return content.as_string();
  if (!content.is_array()) content.refuse("a string or an array of text parts");
  std::string text;
  for (std::size_t i = 0; i < content.size(); ++i) {
    const Field part = content.at(i);
    const std::string& type = part["type"].as_string();
    if (type != "input_text" && type != "output_text" && type != "text") {
      part["type"].refuse("'input_text' or 'output_text'");
    }
    if (i > 0) text += '\n';
    text += part["text"].as_string();
  }
  return text;
}

Json read_message_item(const Field& item) {
  const std::string& role = item["role"].as_string();
  if (role != "user" && role != "assistant" && role != "system" && role != "developer") {
    item["role"].refuse("'user', 'assistant', 'system' or 'developer'");
  }
  return text_message(role, read_item_text(item["content"]));
}

/// A call is an item of its own here, and a part of the assistant's message in a chat.
void add_function_call(const Field& item, Json& messages) {
  if (messages.empty() || messages.back()["role"] != "assistant") {
    messages.push_back(text_message("assistant", ""));
  }
  const Json function = {{"name", item["name"].as_string()},
                         {"arguments", item["arguments"].as_string()}};
  messages.back()["tool_calls"].push_back(
      {{"id", item["call_id"].as_string()}, {"type", "function"}, {"function", function}});
}

void add_item(const Field& item, Json& messages) {
  const std::string type = item["type"] ? item["type"].as_string() : "message";
  if (type == "message") {
    messages.push_back(read_message_item(item));
  } else if (type == "function_call") {
    add_function_call(item, messages);
  } else if (type == "function_call_output") {
    messages.push_back(text_message("tool", read_item_text(item["output"])));
    messages.back()["tool_call_id"] = item["call_id"].as_string();
  } else if (type != "reasoning") {  // Templates leave out the reasoning of earlier turns.
    item["type"].refuse("'message', 'function_call', 'function_call_output' or 'reasoning'");
  }
}

Json read_conversation(ObjectReader& body) {
  Json messages = Json::array();
  if (const Field instructions = body.take("instructions")) {
    if (!instructions.as_string().empty()) {
      messages.push_back(text_message("system", instructions.as_string()));
    }
  }
  const Field input = body.take("input");
  if (input.is_string()) {
    messages.push_back(text_message("user", input.as_string()));
    return messages;
  }
  if (!input.is_array()) input.refuse("a string or an array of items");
  for (std::size_t i = 0; i < input.size(); ++i) add_item(input.at(i), messages);
  if (messages.empty()) fail(ErrorKind::invalid_argument, "input must hold at least one message");
  return messages;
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

void refuse_other_outputs(ObjectReader& body) {
  if (const Field reasoning = body.take("reasoning"); reasoning && reasoning["effort"]) {
    fail(ErrorKind::invalid_argument,
         "reasoning.effort is not supported; use chat_template_kwargs");
  }
  if (const Field n = body.take("n"); n && n.as_int() != 1) n.refuse("1");
  if (body.take("messages")) {
    fail(ErrorKind::invalid_argument, "messages is for /v1/chat/completions; use input");
  }
}

bool wants_logprobs(ObjectReader& body) {
  const Field top = body.take("top_logprobs");
  bool wanted = top && top.as_int() != 0;
  if (const Field include = body.take("include")) {
    for (std::size_t i = 0; i < include.size(); ++i) {
      wanted |= include.at(i).as_string() == "message.output_text.logprobs";
    }
  }
  return wanted;
}

}  // namespace

Json to_chat_body(const Field& body) {
  ObjectReader reader(body);
  refuse_stored_state(reader);
  refuse_other_outputs(reader);
  reader.take("truncation");  // A prompt is never cut: one that is too long is refused.
  reader.take("max_tool_calls");

  Json chat = {{"messages", read_conversation(reader)}};
  if (const Field limit = reader.take("max_output_tokens")) {
    if (limit.as_int() < 0) limit.refuse("0 or more");
    chat["max_completion_tokens"] = limit.as_int();
    reader.take("max_completion_tokens");
  }
  if (const Field text = reader.take("text"); text && text["format"]) {
    format_constraint(text["format"]);  // So that a complaint has the caller's name for the field.
    chat["response_format"] = text["format"].json();
    reader.take("response_format");
  }
  if (wants_logprobs(reader)) {
    chat["logprobs"] = true;
    if (body["top_logprobs"]) chat["top_logprobs"] = body["top_logprobs"].json();
  }
  reader.take("logprobs");

  // Appended, because to insert by key would take quadratic time.
  auto& members = chat.get_ref<Json::object_t&>();
  for (const auto& [key, value] : body.members()) {
    if (!reader.was_taken(key)) members.emplace_back(key, value.json());
  }
  return chat;
}

Json repeated_settings(const Field& body) {
  Json settings = {{"instructions", nullptr},
                   {"max_output_tokens", nullptr},
                   {"metadata", Json::object()},
                   {"parallel_tool_calls", true},
                   {"temperature", nullptr},
                   {"text", {{"format", {{"type", "text"}}}}},
                   {"tool_choice", "auto"},
                   {"tools", Json::array()},
                   {"top_p", nullptr}};
  for (auto& [key, value] : settings.get_ref<Json::object_t&>()) {
    if (const Field given = body[key]) value = given.json();
    // The context limit bounds the instructions.
    if (key != "instructions" && print_json(value).size() > kMaxSettingBytes) {
      fail(ErrorKind::invalid_argument, "{} may have at most {} bytes", key, kMaxSettingBytes);
    }
  }
  return settings;
}

}  // namespace paceline::openai
