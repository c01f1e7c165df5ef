#include "openai/anthropic_request.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "openai/constraint.h"
#include "openai/tools.h"
#include "openai/turn_fields.h"

namespace paceline::openai {
namespace {

/// Claude Code's first line differs in every request, and would spoil all of the cached prefix.
std::string without_billing_line(std::string system) {
  constexpr std::string_view kStart = "x-anthropic-billing-header:";
  const std::size_t begin = system.find(kStart);
  if (begin == system.npos || (begin > 0 && system[begin - 1] != '\n')) return system;
  const std::size_t next = system.find_first_not_of('\n', system.find('\n', begin));
  return system.erase(begin, next == system.npos ? next : next - begin);
}

chat::Turn read_tool_result(const Field& block) {
  chat::Turn turn{.role = "tool", .call_id = block["tool_use_id"].as_string()};
  if (block["content"]) turn.content = read_text(block["content"], {"text"});
  // No template has a field for it.
  if (block["is_error"] && block["is_error"].as_bool()) turn.content.insert(0, "Error: ");
  return turn;
}

/// Results become turns of their own, before `turn`. The rest is added to it.
void add_block(const Field& block, chat::Turn& turn, std::vector<chat::Turn>& turns) {
  const std::string& type = block["type"].as_string();
  const bool is_assistants = turn.role == "assistant";
  if (type == "text") {
    chat::append_text(turn.content, "\n", block["text"].as_string());
  } else if (type == "document" && block["source"]["type"].as_string() == "text") {
    chat::append_text(turn.content, "\n", block["source"]["data"].as_string());
  } else if (type == "thinking" && is_assistants) {
    chat::append_text(turn.reasoning, "\n", block["thinking"].as_string());
  } else if (type == "tool_use" && is_assistants) {
    turn.calls.push_back(
        {block["name"].as_string(), read_arguments(block["input"]), block["id"].as_string()});
  } else if (type == "tool_result" && !is_assistants) {
    turns.push_back(read_tool_result(block));
  } else if (type != "redacted_thinking" && type != "server_tool_use" &&
             !type.ends_with("_tool_result")) {
    refuse_part(block["type"],
                is_assistants ? "'text', 'thinking' or 'tool_use'" : "'text' or 'tool_result'");
  }
}

void add_message(const Field& message, std::vector<chat::Turn>& turns) {
  chat::Turn turn{.role = read_one_of(message["role"], {"user", "assistant", "system"})};
  const Field content = message["content"];
  const std::size_t turns_before = turns.size();
  if (content.is_string()) {
    turn.content = content.as_string();
  } else {
    if (!content.is_array()) content.refuse("a string or an array of blocks");
    for (std::size_t i = 0; i < content.size(); ++i) add_block(content.at(i), turn, turns);
  }
  if (!turn.content.empty() || turns.size() == turns_before) turns.push_back(std::move(turn));
}

void read_anthropic_tools(ObjectReader& body, chat::Conversation& conversation) {
  const Field tools = body.take("tools");
  for (std::size_t i = 0; tools && i < tools.size(); ++i) {
    const Field tool = tools.at(i);
    // One of any other type runs at Anthropic, or has a schema that only Claude knows.
    if (!tool["type"] || tool["type"].as_string() == "custom")
      add_function(tool, tool["input_schema"], conversation);
  }
  const Field choice = body.take("tool_choice");
  if (!choice) return;
  const Field is_single = choice["disable_parallel_tool_use"];
  conversation.parallel_calls = !(is_single && is_single.as_bool());
  const std::string& type = read_one_of(choice["type"], {"auto", "any", "tool", "none"});
  if (type == "any") require_any_call(choice["type"], conversation);
  if (type == "tool") require_call_to(choice, conversation);
  if (type == "none") conversation.tools.clear();
}

}  // namespace

chat::Conversation read_anthropic_conversation(ObjectReader& body) {
  chat::Conversation conversation;
  if (const Field system = body.take("system")) {
    std::string text = without_billing_line(read_text(system, {"text"}));
    if (!text.empty()) conversation.turns.push_back({"system", std::move(text)});
  }
  const Field messages = body.take("messages");
  if (messages.size() == 0) messages.refuse("an array of at least one message");
  for (std::size_t i = 0; i < messages.size(); ++i) add_message(messages.at(i), conversation.turns);
  read_anthropic_tools(body, conversation);
  return conversation;
}

void read_anthropic_options(ObjectReader& body, ParsedRequest& parsed) {
  SamplingParams& params = parsed.request.params;
  for (const char* name :
       {"cache_control", "context_management", "diagnostics", "inference_geo", "speed"}) {
    body.take(name);
  }
  if (const Field n = body.take("n"); n && n.as_int() != 1) n.refuse("1");
  if (const Field stops = body.take("stop_sequences")) {
    params.stop.clear();
    for (std::size_t i = 0; i < stops.size(); ++i) params.stop.push_back(stops.at(i).as_string());
  }
  parsed.shape.stop = params.stop;
  const Field config = body.take("output_config");
  for (const Field& format : {body.take("output_format"), config ? config["format"] : config}) {
    if (format) params.constraint = format_constraint(format);
  }
  const chat::Turn& last = parsed.conversation->turns.back();
  std::get<Chat>(parsed.request.prompt).continue_final_message =
      last.role == "assistant" && last.calls.empty();
}

}  // namespace paceline::openai
