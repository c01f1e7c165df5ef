#include "openai/tools.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "chat/markers.h"
#include "openai/turn_fields.h"
#include "support/error.h"

namespace paceline::openai {
namespace {

using chat::Conversation;
using chat::Tool;

/// Chat Completions wraps a tool's fields in a member named after its type, and Responses does not.
Field unwrapped(const Field& tool) {
  const Field inner = tool[tool["type"].as_string()];
  return inner ? inner : tool;
}

const std::string& read_tool_name(const Field& name) {
  const std::string& text = name.as_string();
  if (text.empty() || text.size() > chat::kMaxToolNameBytes ||
      !std::ranges::all_of(text, chat::is_tool_name_character)) {
    name.refuse(fmt::format("1 to {} letters, digits or _-.:/", chat::kMaxToolNameBytes));
  }
  return text;
}

Tool& add_tool(const Field& fields, const std::string& group, Conversation& conversation) {
  std::vector<Tool>& tools = conversation.tools;
  if (tools.size() == kMaxTools) {
    fail(ErrorKind::invalid_argument, "tools may list at most {}, but has more", kMaxTools);
  }
  Tool tool{.name = read_tool_name(fields["name"]), .group = group};
  tool.name_in_group = tool.name;
  // A namespace shows only where two tools need it to be told apart.
  if (const auto other = std::ranges::find(tools, tool.name, &Tool::name);
      other != tools.end() && other->group != group) {
    Tool& renamed = group.empty() ? *other : tool;
    renamed.name = renamed.group + '.' + renamed.name;
  }
  if (std::ranges::count(tools, tool.name, &Tool::name) > 0) fields["name"].refuse("unique");
  if (fields["description"]) tool.description = fields["description"].as_string();
  return tools.emplace_back(std::move(tool));
}

void read_signature(const Field& function, const Field& parameters, Tool& tool) {
  tool.strict = function["strict"] && function["strict"].as_bool();
  // Templates fail on a function that lacks parameters.
  tool.parameters = chat::kNoParameters;
  if (!parameters) return;
  if (!parameters.is_object() ||
      (parameters["type"] && !parameters["type"].is_one_of(R"(["object"])"))) {
    parameters.refuse("the JSON schema of an object");
  }
  if (!parameters.json().empty()) tool.parameters = print_json(parameters.json());
}

/// Open models know only functions, so free text becomes a function's one argument.
void read_text_signature(const Field& format, Tool& tool) {
  Json input = {{"type", "string"}, {"description", "The whole input, as plain text."}};
  if (format && read_one_of(format["type"], {"text", "grammar"}) == "grammar") {
    const Field grammar = unwrapped(format);
    const std::string& definition = grammar["definition"].as_string();
    if (grammar["syntax"].as_string() == "regex") {
      input["pattern"] = "^(?:" + definition + ")$";
    } else {
      input["description"] =
          "The whole input, as plain text that follows this grammar:\n" + definition;
    }
  }
  tool.takes_text = true;
  tool.parameters = print_json({{"type", "object"},
                                {"properties", {{chat::kTextArgument, std::move(input)}}},
                                {"required", Json::array({chat::kTextArgument})}});
}

void read_group(const Field& list, const std::string& group, HostedTools hosted,
                Conversation& conversation) {
  for (std::size_t i = 0; i < list.size(); ++i) {
    const Field tool = list.at(i);
    const std::string& type = tool["type"].as_string();
    if (type == "function") {
      const Field function = unwrapped(tool);
      read_signature(function, function["parameters"], add_tool(function, group, conversation));
    } else if (type == "custom") {
      read_text_signature(unwrapped(tool)["format"],
                          add_tool(unwrapped(tool), group, conversation));
    } else if (type == "namespace" && group.empty()) {
      read_group(tool["tools"], read_tool_name(tool["name"]), hosted, conversation);
    } else if (hosted == HostedTools::refused || tool["name"]) {  // With a name, it is misspelt.
      tool["type"].refuse("'function' or 'custom'");
    }
  }
}

void allow_only(const std::set<std::string>& names, Conversation& conversation) {
  for (Tool& tool : conversation.tools) tool.is_callable = names.contains(tool.name);
}

std::string offered_name(const Field& reference, const Conversation& conversation) {
  std::string name = shown_name(reference, conversation);
  if (std::ranges::count(conversation.tools, name, &Tool::name) == 0) {
    reference["name"].refuse("the name of one of the tools");
  }
  return name;
}

void read_allowed_tools(const Field& allowed, Conversation& conversation) {
  const Field list = allowed["tools"];
  std::set<std::string> names;
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (!list.at(i)["type"].is_one_of(R"(["function", "custom"])")) continue;
    names.insert(offered_name(unwrapped(list.at(i)), conversation));
  }
  allow_only(names, conversation);
  if (read_one_of(allowed["mode"], {"auto", "required"}) == "required") {
    require_any_call(allowed["mode"], conversation);
  }
}

}  // namespace

void add_function(const Field& function, const Field& parameters, Conversation& conversation) {
  read_signature(function, parameters, add_tool(function, "", conversation));
}

void read_tools(const Field& list, HostedTools hosted, Conversation& conversation) {
  if (list) read_group(list, "", hosted, conversation);
}

void read_tool_choice(ObjectReader& body, Conversation& conversation) {
  body.read("parallel_tool_calls", conversation.parallel_calls);
  const Field choice = body.take("tool_choice");
  if (choice.is_object()) {
    const bool is_list =
        read_one_of(choice["type"], {"function", "custom", "allowed_tools"}) == "allowed_tools";
    (is_list ? read_allowed_tools : require_call_to)(unwrapped(choice), conversation);
  } else if (choice.is_one_of(R"(["none"])")) {
    conversation.tools.clear();
  } else if (choice.is_one_of(R"(["required"])")) {
    require_any_call(choice, conversation);
  } else if (choice && !choice.is_one_of(R"(["auto"])")) {
    choice.refuse("'auto', 'none', 'required' or a function");
  }
}

void require_any_call(const Field& choice, Conversation& conversation) {
  if (std::ranges::none_of(conversation.tools, &Tool::is_callable)) {
    choice.refuse("'auto' or 'none' where there are no tools");
  }
  conversation.must_call = true;
}

void require_call_to(const Field& reference, Conversation& conversation) {
  allow_only({offered_name(reference, conversation)}, conversation);
  conversation.must_call = true;
  conversation.parallel_calls = false;
}

std::string shown_name(const Field& reference, const Conversation& conversation) {
  const std::string& name = reference["name"].as_string();
  if (!reference["namespace"]) return name;
  const std::string& group = reference["namespace"].as_string();
  const auto found = std::ranges::find_if(conversation.tools, [&](const Tool& tool) {
    return tool.group == group && tool.name_in_group == name;
  });
  return found == conversation.tools.end() ? name : found->name;
}

}  // namespace paceline::openai
