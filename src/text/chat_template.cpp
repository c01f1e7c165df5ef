#include "text/chat_template.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "support/error.h"
#include "support/json_file.h"
#include "support/unicode.h"
#include "text/jinja/strings.h"
#include "text/jinja/template.h"

namespace paceline {
namespace {

using jinja::Value;

constexpr std::array<std::string_view, 5> kRoles = {"system", "developer", "user", "assistant",
                                                    "tool"};

/// Put after a message that is to be continued, to find where the template ends it. The space shows
/// whether the template trims the message.
constexpr std::string_view kContinueMark = "PACELINE_CONTINUES_HERE ";

Value user_text(std::string text) { return Value::string(MarkedText(std::move(text), true)); }

Value user_value(const Json& json) {
  if (json.is_null()) return Value::none();
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  if (json.is_string()) return user_text(json.get<std::string>());
  if (json.is_number()) {
    const bool is_huge = json.is_number_unsigned() &&
                         json.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max();
    return json.is_number_float() || is_huge ? Value::real(json.get<double>())
                                             : Value::integer(json.get<std::int64_t>());
  }
  if (json.is_array()) {
    jinja::Items items;
    for (const Json& item : json) items.push_back(user_value(item));
    return Value::list(std::move(items));
  }
  jinja::Entries entries;
  for (const auto& [key, member] : json.get_ref<const Json::object_t&>()) {
    entries.emplace_back(user_text(key), user_value(member));
  }
  return Value::dict(std::move(entries));
}

jinja::Entries user_members(std::string_view json, std::string_view name) {
  if (json.empty()) return {};
  const Json object = parse_json(json, name, ErrorKind::invalid_argument);
  if (!object.is_object()) {
    fail(ErrorKind::invalid_argument, "{} must be a JSON object, not {}", name, object.type_name());
  }
  return user_value(object).as_entries();
}

Value read_message(const Chat& chat, std::size_t index, bool knows_developer_role) {
  const Message& message = chat.messages[index];
  const std::string name = fmt::format("messages[{}]", index);
  if (std::find(kRoles.begin(), kRoles.end(), message.role) == kRoles.end()) {
    fail(ErrorKind::invalid_argument,
         "{}.role must be system, developer, user, assistant or tool, not {}", name,
         quote_for_error(message.role));
  }
  require_utf8(message.content, name + ".content");
  const bool is_system = message.role == "developer" && !knows_developer_role;
  std::string content = message.content;
  if (chat.continue_final_message && index + 1 == chat.messages.size()) content += kContinueMark;

  jinja::Entries entries = {
      {Value::string("role"), Value::string(is_system ? "system" : message.role)},
      {Value::string("content"), user_text(std::move(content))}};
  for (auto& entry : user_members(message.extra_json, name + ".extra_json")) {
    const std::string& key = entry.first.as_string();
    if (key == "role" || key == "content") {
      fail(ErrorKind::invalid_argument, "{}.extra_json must not set `{}`", name, key);
    }
    entries.push_back(std::move(entry));
  }
  return Value::dict(std::move(entries));
}

MarkedText cut_at_continue_mark(const MarkedText& prompt) {
  const std::string_view text = prompt.str();
  std::size_t end = text.rfind(kContinueMark.substr(0, kContinueMark.size() - 1));
  if (end == text.npos) {
    fail(ErrorKind::invalid_argument,
         "continue_final_message is set, but the chat template leaves the final message out");
  }
  if (!text.substr(end).starts_with(kContinueMark)) {
    // Trim the message as the template would have, but not the template's own text before it.
    const std::size_t trimmed = skip_backward(text, end, jinja::is_python_space);
    while (end > trimmed && prompt.touches_user(end - 1, end)) --end;
  }
  return prompt.slice(0, end);
}

}  // namespace

ChatTemplate::ChatTemplate(std::string_view source,
                           std::map<std::string, std::string> special_tokens)
    : special_tokens_(std::move(special_tokens)),
      knows_developer_role_(source.find("'developer'") != source.npos ||
                            source.find("\"developer\"") != source.npos) {
  try {
    template_ = std::make_shared<const jinja::Template>(source);
  } catch (const Error& error) {
    fail(ErrorKind::invalid_argument, "the chat template does not parse: {}", error.what());
  }
}

MarkedText ChatTemplate::render(const Chat& chat) const {
  if (chat.messages.empty()) fail(ErrorKind::invalid_argument, "messages must not be empty");
  jinja::Variables variables = {
      {"tools", Value::none()},
      {"documents", Value::none()},
      {"add_generation_prompt", Value::boolean(!chat.continue_final_message)}};
  for (const auto& [name, text] : special_tokens_) variables[name] = Value::string(text);
  for (auto& [name, value] : user_members(chat.template_kwargs_json, "chat_template_kwargs")) {
    variables[name.as_string()] = std::move(value);
  }
  jinja::Items messages;
  for (std::size_t i = 0; i < chat.messages.size(); ++i) {
    messages.push_back(read_message(chat, i, knows_developer_role_));
  }
  if (!variables.emplace("messages", Value::list(std::move(messages))).second) {
    fail(ErrorKind::invalid_argument, "chat_template_kwargs must not set `messages`");
  }
  MarkedText prompt;
  try {
    prompt = template_->render(variables);
  } catch (const Error& error) {
    fail(ErrorKind::invalid_argument, "the chat template stopped at {}", error.what());
  }
  if (chat.continue_final_message) prompt = cut_at_continue_mark(prompt);
  if (chat.parse_special_tokens) return MarkedText(prompt.str());
  return prompt;
}

}  // namespace paceline
