#include "openai/chat_request.h"

#include <nlohmann/json.hpp>

#include "openai/tools.h"
#include "openai/turn_fields.h"

namespace paceline::openai {
namespace {

chat::ToolCall read_past_call(const Field& call) {
  const std::string id = call["id"] ? call["id"].as_string() : "";
  if (const Field custom = call["custom"]) {
    return {custom["name"].as_string(), read_text_argument(custom["input"]), id};
  }
  const Field function = call["function"];
  return {function["name"].as_string(), read_arguments(function["arguments"]), id};
}

chat::Turn read_chat_turn(const Field& message) {
  ObjectReader fields(message);
  chat::Turn turn{.role = read_one_of(fields.take("role"),
                                      {"system", "developer", "user", "assistant", "tool"})};
  // An assistant may only have called tools, and a tool may have returned nothing.
  const Field content = fields.take("content");
  if (content || (turn.role != "assistant" && turn.role != "tool")) {
    turn.content = turn.role == "assistant" ? read_text(content, {"text", "refusal"})
                                            : read_text(content, {"text"});
  }
  for (const char* name : {"thinking", "reasoning", "reasoning_content"}) {
    if (message[name].is_string() && !message[name].as_string().empty())
      fields.read(name, turn.reasoning);
  }
  fields.read("tool_call_id", turn.call_id);
  if (const Field calls = fields.take("tool_calls")) {
    for (std::size_t i = 0; i < calls.size(); ++i)
      turn.calls.push_back(read_past_call(calls.at(i)));
  }

  Json::object_t extra;
  for (const auto& [key, value] : message.members()) {
    if (!fields.was_taken(key)) extra.emplace_back(key, value.json());
  }
  if (!extra.empty()) turn.extra_json = print_json(std::move(extra));
  return turn;
}

}  // namespace

chat::Conversation read_chat_conversation(ObjectReader& body) {
  chat::Conversation conversation;
  const Field messages = body.take("messages");
  for (std::size_t i = 0; i < messages.size(); ++i) {
    conversation.turns.push_back(read_chat_turn(messages.at(i)));
  }
  read_tools(body.take("tools"), HostedTools::refused, conversation);
  read_tool_choice(body, conversation);
  return conversation;
}

}  // namespace paceline::openai
