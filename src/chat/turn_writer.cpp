#include "chat/turn_writer.h"

#include <utility>

#include "support/json_file.h"
#include "support/json_text.h"

namespace paceline::chat {
namespace {

Json read_object(const std::string& json) {
  return json.empty() ? Json::object() : parse_json(json, "a message", ErrorKind::invalid_argument);
}

void append_marker(std::string_view marker, Message& message) {
  message.markup.emplace_back(message.content.size(), message.content.size() + marker.size());
  message.content += marker;
}

/// With a space after each comma and colon, as models write it, so that the cached tokens match.
std::string spaced(const Json& value, bool as_python) {
  if (as_python && value.is_null()) return "None";
  if (as_python && value.is_boolean()) return value == true ? "True" : "False";
  if (!value.is_structured()) return print_json(value);
  std::string parts;
  for (const auto& item : value.items()) {
    const std::string key = value.is_object() ? print_json(item.key()) + ": " : "";
    append_text(parts, ", ", key + spaced(item.value(), as_python));
  }
  return value.is_object() ? '{' + parts + '}' : '[' + parts + ']';
}

// The templates of the other styles all write calls themselves.
std::string write_arguments(const Json& arguments, const Dialect& dialect) {
  if (!dialect.has_own_calls) return print_json(arguments);
  if (dialect.calls->arguments.style == ArgumentSyntax::Style::json)
    return spaced(arguments, false);
  std::string list;
  for (const auto& item : arguments.items()) {
    append_text(list, ", ", item.key() + '=' + spaced(item.value(), true));
  }
  return list + ')';
}

void spell_out_calls(const std::vector<ToolCall>& calls, const Dialect& dialect, Message& message) {
  const CallFormat& format = *dialect.calls;
  const std::string open = format.open.front() + format.lead;
  const std::string between =
      format.separator.value_or(format.close + format.between_groups.value_or("") + open);
  for (const ToolCall& call : calls) {
    append_marker((&call == &calls.front() ? open : between) + format.before_name.front(), message);
    message.content += call.name;
    append_marker(format.after_name.front(), message);
    message.content += write_arguments(read_object(call.arguments), dialect);
    append_marker(format.after_arguments.front(), message);
  }
  append_marker(format.close, message);
}

Json call_objects(const std::vector<ToolCall>& calls) {
  Json list = Json::array();
  for (const ToolCall& call : calls) {
    Json& object = list.emplace_back(Json::object());
    if (!call.id.empty()) object["id"] = call.id;
    object["type"] = "function";
    // Given JSON in a string, as OpenAI sends it, a template would encode it a second time.
    object["function"] = {{"name", call.name}, {"arguments", read_object(call.arguments)}};
  }
  return list;
}

}  // namespace

bool inlines_reasoning(const Dialect& dialect) {
  // Harmony's thinking is a message of its own, which no text can hold.
  return dialect.thinks && dialect.reasoning_field.empty() && dialect.thinking->after_close.empty();
}

Message write_turn(Turn turn, const Dialect& dialect, bool spells_calls) {
  Message message{.role = std::move(turn.role)};
  Json extra = read_object(turn.extra_json);
  if (!turn.reasoning.empty() && inlines_reasoning(dialect)) {
    append_marker(dialect.thinking->open + '\n', message);
    message.content += turn.reasoning;
    append_marker('\n' + dialect.thinking->close + '\n', message);
  } else if (!turn.reasoning.empty()) {
    extra[dialect.reasoning_field.empty() ? "reasoning_content" : dialect.reasoning_field] =
        turn.reasoning;
  }
  message.content += turn.content;
  if (!turn.calls.empty() && spells_calls) {
    if (!turn.content.empty()) message.content += '\n';
    spell_out_calls(turn.calls, dialect, message);
  } else if (!turn.calls.empty()) {
    extra["tool_calls"] = call_objects(turn.calls);
  }
  if (!turn.call_id.empty()) extra["tool_call_id"] = turn.call_id;
  if (!extra.empty()) message.extra_json = print_json(extra);
  return message;
}

}  // namespace paceline::chat
