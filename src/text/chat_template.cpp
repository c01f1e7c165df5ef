#include "text/chat_template.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <limits>
#include <utility>

#include "support/error.h"
#include "support/json_file.h"
#include "support/unicode.h"
#include "text/effort_spelling.h"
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

MarkedText marked_content(const Message& message, const std::string& name) {
  const std::string_view content = message.content;
  require_utf8(content, name + ".content");
  MarkedText text;
  for (const auto& [begin, end] : message.markup) {
    if (begin < text.size() || end < begin || end > content.size()) {
      fail(ErrorKind::invalid_argument,
           "{}.markup must be in order and within the content, but has {} to {}", name, begin, end);
    }
    text.append(content.substr(text.size(), begin - text.size()), true);
    text.append(content.substr(begin, end - begin));
  }
  text.append(content.substr(text.size()), true);
  return text;
}

Value read_message(const Chat& chat, std::size_t index, bool knows_developer_role) {
  const Message& message = chat.messages[index];
  const std::string name = fmt::format("messages[{}]", index);
  if (std::find(kRoles.begin(), kRoles.end(), message.role) == kRoles.end()) {
    fail(ErrorKind::invalid_argument,
         "{}.role must be system, developer, user, assistant or tool, not {}", name,
         quote_for_error(message.role));
  }
  const bool is_system = message.role == "developer" && !knows_developer_role;
  MarkedText content = marked_content(message, name);
  if (chat.continue_final_message && index + 1 == chat.messages.size()) {
    content.append(kContinueMark, true);
  }

  jinja::Entries entries = {
      {Value::string("role"), Value::string(is_system ? "system" : message.role)},
      {Value::string("content"), Value::string(std::move(content))}};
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

jinja::Variables standard_variables(const std::map<std::string, std::string>& special_tokens,
                                    bool add_generation_prompt) {
  jinja::Variables variables = {{"tools", Value::none()},
                                {"documents", Value::none()},
                                {"add_generation_prompt", Value::boolean(add_generation_prompt)}};
  for (const auto& [name, text] : special_tokens) variables[name] = Value::string(text);
  return variables;
}

/// For a template that always opens a think-block, as DeepSeek-R1's does.
void close_open_thinking(MarkedText& prompt) {
  const std::size_t end = skip_backward(prompt.str(), prompt.size(), is_white_space);
  const bool is_open = std::string_view(prompt.str()).substr(0, end).ends_with("<think>");
  if (is_open && !prompt.touches_user(end - 1, end)) prompt.append("\n</think>\n\n");
}

}  // namespace

std::time_t template_time(std::string_view date) {
  using namespace std::chrono;
  if (date.empty()) return std::time(nullptr);
  const auto number = [&](std::size_t begin, std::size_t end) {
    unsigned value = 0;
    const bool is_whole =
        std::from_chars(&date[begin], &date[end - 1] + 1, value).ptr == &date[end - 1] + 1;
    return is_whole ? value : 0;
  };
  if (date.size() == 10 && date[4] == '-' && date[7] == '-' && number(0, 4) > 0) {
    const year_month_day given(year(static_cast<int>(number(0, 4))), month(number(5, 7)),
                               day(number(8, 10)));
    if (given.ok()) return seconds(sys_days(given).time_since_epoch()).count();
  }
  fail(ErrorKind::invalid_argument, "template_date must be a date such as 2026-01-31, not {}",
       quote_for_error(date));
}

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
  const auto trial = [&](const jinja::Variables& further) -> std::optional<std::string> {
    jinja::Variables variables = standard_variables(special_tokens_, true);
    variables.insert(further.begin(), further.end());
    variables["messages"] = Value::list({read_message({.messages = {{"user", "?"}}}, 0, false)});
    try {
      return template_->render(variables).str();
    } catch (const Error&) {
      return std::nullopt;
    }
  };
  effort_spelling_ = std::make_shared<const EffortSpelling>(source, trial);
}

MarkedText ChatTemplate::render(const Chat& chat, const ChatDefaults& defaults) const {
  if (chat.messages.empty()) fail(ErrorKind::invalid_argument, "messages must not be empty");
  const std::time_t now =
      template_time(chat.template_date.empty() ? defaults.template_date : chat.template_date);
  const auto effort = chat.reasoning_effort ? chat.reasoning_effort : defaults.reasoning_effort;
  jinja::Variables variables = standard_variables(special_tokens_, !chat.continue_final_message);
  if (effort) variables.merge(effort_spelling_->variables(*effort));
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
    prompt = template_->render(variables, now);
  } catch (const Error& error) {
    fail(ErrorKind::invalid_argument, "the chat template stopped at {}", error.what());
  }
  if (chat.continue_final_message) prompt = cut_at_continue_mark(prompt);
  if (effort == ReasoningEffort::none && !effort_spelling_->can_turn_off())
    close_open_thinking(prompt);
  if (chat.parse_special_tokens) return MarkedText(prompt.str());
  return prompt;
}

}  // namespace paceline
