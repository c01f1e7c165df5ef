#include "batch/answer_keys.h"

#include <nlohmann/json.hpp>
#include <set>

#include "openai/field.h"

namespace paceline::batch {
namespace {

using openai::Field;
using openai::Json;

/// Collects the keys that a schema names for the value that it describes, wherever it names them.
class KeyFinder {
 public:
  explicit KeyFinder(const Json& root) : root_(root) {}

  AnswerKeys find() {
    // Pydantic and Zod write a recursive or named model as a reference to its definition.
    const Field root(&root_, "");
    const Field target = referenced(root);
    add_properties(target ? target : root);
    keys_.own = keys_.names.size();

    visit(root);
    search({"allOf"});
    // A schema that is nothing but alternatives may describe something other than an object.
    if (keys_.names.empty()) return keys_;
    search({"allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas"});
    for (const Field& part : parts_) {
      const Field required = part["required"];
      for (std::size_t i = 0; required.is_array() && i < required.size(); ++i) {
        if (required.at(i).is_string()) add_key(required.at(i).as_string());
      }
    }
    return keys_;
  }

 private:
  /// A loop and not recursion, since references can form a chain of any length.
  void search(std::initializer_list<std::string_view> keywords) {
    for (std::size_t next = 0; next < parts_.size();) {
      const Field part = parts_[next++];
      add_properties(part);
      visit(referenced(part));
      for (const std::string_view keyword : keywords) {
        const Field value = part[std::string(keyword)];
        if (keyword == "then" || keyword == "else") {
          visit(value);
        } else if (value) {
          for (const Json& schema : value.json()) visit({&schema, ""});
        }
      }
    }
  }

  void visit(const Field& schema) {
    if (schema.is_object() && visited_.insert(&schema.json()).second) {
      parts_.emplace_back(&schema.json(), "");
    }
  }

  Field referenced(const Field& schema) const {
    if (!schema.is_object() || !schema["$ref"].is_string()) return {nullptr, ""};
    try {
      return {&root_.at(Json::json_pointer(schema["$ref"].as_string().substr(1))), ""};
    } catch (const std::exception&) {
      return {nullptr, ""};  // Should an answer have a key that is missed here, the job warns.
    }
  }

  void add_properties(const Field& schema) {
    if (!schema.is_object() || !schema["properties"].is_object()) return;
    for (const auto& property : schema["properties"].members()) add_key(property.first);
  }

  void add_key(const std::string& name) {
    if (known_.insert(name).second) keys_.names.push_back(name);
  }

  const Json& root_;
  std::vector<Field> parts_;
  std::set<const Json*> visited_;
  std::set<std::string> known_;
  AnswerKeys keys_;
};

}  // namespace

AnswerKeys find_answer_keys(std::string_view schema) {
  return KeyFinder(openai::parse_body(schema)).find();
}

}  // namespace paceline::batch
