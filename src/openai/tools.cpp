#include "openai/tools.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "openai/reply_parser.h"
#include "support/error.h"

namespace paceline::openai {
namespace {

/// The chat API wraps a function's fields in `function`, and the Responses API does not.
Field function_of(const Field& tool) {
  if (tool["type"].as_string() != "function") tool["type"].refuse("'function'");
  return tool["function"] ? tool["function"] : tool;
}

bool is_tool_name(const std::string& name) {
  return !name.empty() && name.size() <= kMaxToolNameBytes &&
         std::ranges::all_of(name, [](unsigned char c) {
           return std::isalnum(c) != 0 || std::string_view("_-.:/").find(c) != std::string::npos;
         });
}

Tool read_tool(const Field& tool) {
  const Field function = function_of(tool);
  const std::string& name = function["name"].as_string();
  if (!is_tool_name(name)) {
    function["name"].refuse(fmt::format("1 to {} letters, digits or _-.:/", kMaxToolNameBytes));
  }
  // Templates fail on a function that lacks a description or parameters.
  Json fields = {
      {"name", name},
      {"description", function["description"] ? function["description"].as_string() : ""},
      {"parameters", {{"type", "object"}, {"properties", Json::object()}}}};
  if (const Field parameters = function["parameters"]) {
    const bool is_of_object =
        parameters.is_object() &&
        (!parameters["type"] || parameters["type"].is_one_of(R"(["object"])"));
    if (!is_of_object) parameters.refuse("the JSON schema of an object");
    if (!parameters.json().empty()) fields["parameters"] = parameters.json();
  }
  return {name, print_json({{"type", "function"}, {"function", std::move(fields)}})};
}

std::vector<Tool> read_tools(const Field& list) {
  if (list.size() > kMaxTools) {
    fail(ErrorKind::invalid_argument, "tools may list at most {}, but has {}", kMaxTools,
         list.size());
  }
  std::vector<Tool> tools;
  for (std::size_t i = 0; i < list.size(); ++i) {
    Tool tool = read_tool(list.at(i));
    if (std::ranges::find(tools, tool.name, &Tool::name) != tools.end()) {
      function_of(list.at(i))["name"].refuse("unique");
    }
    tools.push_back(std::move(tool));
  }
  return tools;
}

void apply_tool_choice(const Field& choice, ToolOffer& offer) {
  if (choice.is_object()) {
    const Field name = function_of(choice)["name"];
    const auto named = std::ranges::find(offer.tools, name.as_string(), &Tool::name);
    if (named == offer.tools.end()) name.refuse("the name of one of the tools");
    offer.required = {*named};
  } else if (!choice.is_one_of(R"(["auto", "none", "required"])")) {
    choice.refuse("'auto', 'none', 'required' or a function");
  } else if (choice.as_string() == "none") {
    offer.tools.clear();
  } else if (choice.as_string() == "required") {
    if (offer.tools.empty()) choice.refuse("'auto' or 'none' where there are no tools");
    offer.required = offer.tools;
  }
}

/// Points a schema's references at where it now lies, inside a larger one.
void move_references(Json& schema, const std::string& place) {
  if (!schema.is_structured()) return;
  if (const auto target = schema.find("$ref"); target != schema.end() && target->is_string()) {
    auto& pointer = target->get_ref<std::string&>();
    if (pointer.starts_with('#')) pointer.replace(0, 1, place);
  }
  for (Json& part : schema) move_references(part, place);
}

}  // namespace

ToolOffer read_tool_offer(ObjectReader& body) {
  ToolOffer offer;
  if (const Field list = body.take("tools")) offer.tools = read_tools(list);
  if (const Field choice = body.take("tool_choice")) apply_tool_choice(choice, offer);
  body.read("parallel_tool_calls", offer.parallel_calls);
  body.read("tool_prompt", offer.may_describe);
  return offer;
}

std::string call_schema(const std::vector<Tool>& tools, const std::string& arguments_key) {
  Json schema = {{"anyOf", Json::array()}, {"$defs", Json::object()}};
  for (const Tool& tool : tools) {
    const std::string key = fmt::format("tool{}", schema["anyOf"].size());
    const std::string place = "#/$defs/" + key;
    Json parameters = std::move(parse_body(tool.definition)["function"]["parameters"]);
    move_references(parameters, place);
    if (!parameters.contains("$ref")) parameters["type"] = "object";
    // Left open, a small model invents arguments that the function does not take.
    if (parameters.contains("properties")) parameters.emplace("additionalProperties", false);
    schema["$defs"][key] = std::move(parameters);
    schema["anyOf"].push_back(
        {{"type", "object"},
         {"properties", {{"name", {{"const", tool.name}}}, {arguments_key, {{"$ref", place}}}}},
         {"required", Json::array({"name", arguments_key})},
         {"additionalProperties", false}});
  }
  return print_json(schema);
}

}  // namespace paceline::openai
