#include "openai/constraint.h"

#include "support/error.h"
#include "support/unicode.h"

namespace paceline::openai {
namespace {

using ConstraintKind = Constraint::Kind;

Constraint schema_constraint(const Field& schema) {
  if (!schema.is_object() && !schema.is_bool() && !schema.is_string())
    schema.refuse("a JSON schema");
  return {.kind = ConstraintKind::json_schema,
          .source = schema.is_string() ? schema.as_string() : print_json(schema.json())};
}

Constraint tag_constraint(const Field& tag) {
  return {.kind = ConstraintKind::structural_tag,
          .source = tag.is_string() ? tag.as_string() : print_json(tag.json())};
}

Constraint regex_constraint(const Field& regex) {
  return {.kind = ConstraintKind::regex, .source = regex.as_string()};
}

Constraint choice_constraint(const Field& list) {
  Constraint constraint{.kind = ConstraintKind::choice};
  for (std::size_t i = 0; i < list.size(); ++i)
    constraint.choices.push_back(list.at(i).as_string());
  return constraint;
}

}  // namespace

std::optional<Constraint> format_constraint(const Field& format) {
  const Field type = format["type"];
  if (!type || !type.is_one_of(R"(["text", "json_object", "json_schema", "structural_tag"])")) {
    type.refuse("'text', 'json_object', 'json_schema' or 'structural_tag'");
  }
  if (type.as_string() == "structural_tag") return tag_constraint(format);
  if (type.as_string() == "text") return std::nullopt;
  // Responses and llama.cpp put the schema beside the type.
  const Field schema = format["schema"];
  if (!schema && type.as_string() == "json_object")
    return Constraint{.kind = ConstraintKind::json_object};
  const Field wrapper = format["json_schema"];
  return schema_constraint(wrapper ? wrapper["schema"] : schema);
}

void read_constraint(ObjectReader& body, std::optional<Constraint>& constraint) {
  std::string given;
  const auto use = [&](const Field& field, std::optional<Constraint> found) {
    if (!found) return;
    if (!given.empty()) {
      fail(ErrorKind::invalid_argument, "give {} or {}, not both", given, field.name());
    }
    given = field.name();
    constraint = std::move(found);
  };
  const auto read_kinds = [&](ObjectReader& object, const std::string& prefix) {
    if (const Field schema = object.take(prefix + "json")) use(schema, schema_constraint(schema));
    if (const Field regex = object.take(prefix + "regex")) use(regex, regex_constraint(regex));
    if (const Field list = object.take(prefix + "choice")) use(list, choice_constraint(list));
  };

  if (const Field format = body.take("response_format")) use(format, format_constraint(format));
  read_kinds(body, "guided_");
  const Field outputs = body.take("structured_outputs");
  if (!outputs) return;
  ObjectReader options(outputs);
  read_kinds(options, "");
  if (const Field tag = options.take("structural_tag")) use(tag, tag_constraint(tag));
  if (const Field any = options.take("json_object"); any && any.as_bool()) {
    use(any, Constraint{.kind = ConstraintKind::json_object});
  }
  for (const std::string& key : options.untaken_keys()) {
    if (outputs[key].is_one_of("[false]")) continue;
    fail(ErrorKind::invalid_argument, "structured_outputs has {}, which is not supported",
         quote_for_error(key));
  }
}

}  // namespace paceline::openai
