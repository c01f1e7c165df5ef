#include "chat/argument_types.h"

#include <algorithm>
#include <cmath>

namespace paceline::chat {
namespace {

const Json& keyword(const Json& schema, const std::string& name) {
  static const Json absent;
  const auto found = schema.find(name);
  return found == schema.end() ? absent : *found;
}

bool has_type(const Json& value, const Json& type) {
  if (type.is_array()) {
    return std::ranges::any_of(type, [&](const Json& one) { return has_type(value, one); });
  }
  if (type == "integer") return value.is_number_integer();
  return !type.is_string() || type == value.type_name();
}

bool is_within(double number, const Json& schema, const char* low, const char* high, bool closed) {
  const auto holds = [&](const char* name, double sign) {
    const Json& bound = keyword(schema, name);
    if (!bound.is_number()) return true;
    const double margin = sign * (number - bound.get<double>());
    return closed ? margin >= 0 : margin > 0;
  };
  return holds(low, 1) && holds(high, -1);
}

bool has_allowed_size(const Json& value, const Json& schema) {
  const auto size = static_cast<double>(value.size());
  if (value.is_array()) return is_within(size, schema, "minItems", "maxItems", true);
  if (value.is_object()) return is_within(size, schema, "minProperties", "maxProperties", true);
  if (!value.is_number()) return true;
  const auto number = value.get<double>();
  const Json& step = keyword(schema, "multipleOf");
  return is_within(number, schema, "minimum", "maximum", true) &&
         is_within(number, schema, "exclusiveMinimum", "exclusiveMaximum", false) &&
         !(step.is_number() && std::abs(std::remainder(number, step.get<double>())) > 1e-9);
}

class RoughValidator {
 public:
  explicit RoughValidator(const Json& root) : root_(root) {}

  /// Of a `partial` object, only the members are checked.
  bool allows(const Json& schema, const Json& value, bool partial = false) {
    if (!schema.is_object()) return schema != false;
    if (--steps_left_ < 0) return true;  // References may go round, and unions multiply.
    if (value.is_null() && keyword(schema, "nullable") == true) return true;
    const auto by = [&](const Json& part) { return allows(part, value, partial); };
    for (const char* name : {"anyOf", "oneOf"}) {
      const Json& branches = keyword(schema, name);
      if (branches.is_array() && std::ranges::none_of(branches, by)) return false;
    }
    return by(target_of(keyword(schema, "$ref"))) &&
           std::ranges::all_of(keyword(schema, "allOf"), by) && allows_parts(schema, value) &&
           (partial || allows_whole(schema, value));
  }

 private:
  const Json& target_of(const Json& reference) const {
    static const Json anything = true;
    if (!reference.is_string()) return anything;
    try {
      return root_.at(Json::json_pointer(reference.get<std::string>().substr(1)));
    } catch (const std::exception&) {
      return anything;
    }
  }

  static bool allows_whole(const Json& schema, const Json& value) {
    const Json& listed = keyword(schema, "enum");
    if (listed.is_array() && std::ranges::find(listed, value) == listed.end()) return false;
    if (schema.contains("const") && schema["const"] != value) return false;
    const auto is_given = [&](const Json& key) {
      return !value.is_object() || !key.is_string() || value.contains(key.get<std::string>());
    };
    return has_type(value, keyword(schema, "type")) && has_allowed_size(value, schema) &&
           std::ranges::all_of(keyword(schema, "required"), is_given);
  }

  bool allows_parts(const Json& schema, const Json& value) {
    if (value.is_array()) {
      if (schema.contains("prefixItems")) return true;
      return std::ranges::all_of(
          value, [&](const Json& item) { return allows(keyword(schema, "items"), item); });
    }
    if (!value.is_object()) return true;
    return std::ranges::all_of(value.get_ref<const Json::object_t&>(), [&](const auto& member) {
      const Json& own = keyword(keyword(schema, "properties"), member.first);
      const bool is_further = own.is_null() && !schema.contains("patternProperties");
      return allows(is_further ? keyword(schema, "additionalProperties") : own, member.second);
    });
  }

  const Json& root_;
  int steps_left_ = 500;  ///< It bounds the depth of the recursion too.
};

}  // namespace

bool is_always_string(const Json& parameters, const std::string& key) {
  const Json& schema = keyword(keyword(parameters, "properties"), key);
  return keyword(schema, "type") == "string" && keyword(schema, "nullable") != true;
}

bool may_have_value(const Json& parameters, const std::string& key, const Json& value) {
  Json arguments = Json::object();
  arguments[key] = value;
  return RoughValidator(parameters).allows(parameters, arguments, true);
}

}  // namespace paceline::chat
