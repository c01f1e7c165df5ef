#include "chat/tool_prompt.h"

#include <fmt/core.h>

#include <utility>

#include "support/json_file.h"
#include "support/json_text.h"

namespace paceline::chat {
namespace {

void set_member(std::string& object_json, const std::string& key, Json value) {
  Json object = object_json.empty() ? Json::object() : parse_json(object_json, "an object");
  object[key] = std::move(value);
  object_json = print_json(object);
}

Turn& system_turn(std::vector<Turn>& turns, const char* if_absent) {
  if (!turns.front().is_system()) turns.insert(turns.begin(), {"system", if_absent});
  return turns.front();
}

/// Shown a definition as JSON, a small model copies that. Shown the call itself, it fills it in.
std::string describe_tool(const Tool& tool) {
  Json properties = parse_json(tool.parameters, "parameters")["properties"];
  std::string blanks;
  if (properties.is_object()) {
    for (const auto& item : properties.items())
      append_text(blanks, ", ", print_json(item.key()) + ": ...");
  }
  const CallFormat& form = call_formats().front();
  return fmt::format(
      "\n\n{}: {}\nThe schema of its arguments: {}\nTo call it, write:\n{}{{{}}}{}", tool.name,
      tool.description, tool.parameters,
      form.open[0] + form.lead + form.before_name[0] + tool.name + form.after_name[0], blanks,
      form.after_arguments[0] + form.close);
}

Json function_object(const Tool& tool) {
  return {{"name", tool.name},
          {"description", tool.description},
          {"parameters", parse_json(tool.parameters, "parameters")}};
}

/// A tool that the template fails on has its schema in its description. The grammar still has it.
Json printable_tool(const Tool& tool, const Dialect& dialect) {
  Json object = {{"type", "function"}, {"function", function_object(tool)}};
  if (dialect.takes.any_schema) return object;
  const Chat trial{{{"user", "?"}}, print_json({{"tools", Json::array({object})}})};
  if (!dialect.try_template(trial).empty()) return object;
  std::string description = tool.description;
  append_text(description, "\n", "The schema of its arguments: " + tool.parameters);
  object["function"] = function_object({tool.name, description, kNoParameters});
  return object;
}

}  // namespace

void hand_tools_to_template(Conversation& conversation, const Dialect& dialect, Chat& chat) {
  const bool is_variable = dialect.tools_field.empty();
  Json list = Json::array();
  for (const Tool& tool : conversation.tools) {
    list.push_back(is_variable ? printable_tool(tool, dialect) : function_object(tool));
  }
  if (is_variable) return set_member(chat.template_kwargs_json, "tools", std::move(list));
  Turn& system = system_turn(conversation.turns, "You are a helpful assistant with some tools.");
  system.role = "system";
  set_member(system.extra_json, dialect.tools_field, print_json(list));
}

void describe_tools(Conversation& conversation) {
  std::string text =
      "You can call these functions. If one of them can answer the user, reply with only its call.";
  for (const Tool& tool : conversation.tools) text += describe_tool(tool);
  append_text(system_turn(conversation.turns, "").content, "\n\n", text);
}

}  // namespace paceline::chat
