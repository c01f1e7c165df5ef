#include "openai/messages.h"

#include <nlohmann/json.hpp>

namespace paceline::openai {
namespace {

/// Text parts are joined by newlines, as in vLLM.
std::string read_content(const Field& content) {
  if (content.is_string()) return content.as_string();
  if (!content.is_array()) content.refuse("a string or an array of text parts");
  std::string text;
  for (std::size_t i = 0; i < content.size(); ++i) {
    const Field part = content.at(i);
    if (part["type"].as_string() != "text") part["type"].refuse("'text'");
    if (i > 0) text += '\n';
    text += part["text"].as_string();
  }
  return text;
}

/// OpenAI sends a call's arguments as JSON inside a string. Templates expect the value itself, and
/// would encode the string a second time.
Json decode_tool_calls(const Field& calls) {
  Json decoded = calls.json();
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const Field arguments = calls.at(i)["function"]["arguments"];
    if (!arguments.is_string()) continue;
    const std::string& text = arguments.as_string();
    try {
      decoded[i]["function"]["arguments"] = parse_body(text.empty() ? "{}" : text);
    } catch (const Error&) {
      arguments.refuse("a string that holds JSON");
    }
  }
  return decoded;
}

Message read_message(const Field& field) {
  Message message{.role = field["role"].as_string()};
  // An assistant that only called tools has no content.
  if (field["content"] || message.role != "assistant") {
    message.content = read_content(field["content"]);
  }

  Json::object_t extra;
  for (const auto& [key, value] : field.members()) {
    if (key == "role" || key == "content") continue;
    extra.emplace_back(key, key == "tool_calls" ? decode_tool_calls(value) : value.json());
  }
  if (!extra.empty()) message.extra_json = print_json(std::move(extra));
  return message;
}

}  // namespace

std::vector<Message> read_messages(const Field& messages) {
  std::vector<Message> result;
  result.reserve(messages.size());
  for (std::size_t i = 0; i < messages.size(); ++i) result.push_back(read_message(messages.at(i)));
  return result;
}

std::string read_prediction(const Field& prediction) {
  if (prediction["type"].as_string() != "content") prediction["type"].refuse("'content'");
  return read_content(prediction["content"]);
}

}  // namespace paceline::openai
