#include "grammar/schema.h"

namespace paceline::grammar {

bool Schema::describes_arrays() const {
  return !prefix_items.empty() || items != nullptr || unevaluated_items != nullptr ||
         contains != nullptr || min_items > 0 || max_items != kUnbounded || unique_items;
}

bool Schema::describes_objects() const {
  return property_order || !properties.empty() || !pattern_properties.empty() ||
         !required.empty() || additional_properties != nullptr ||
         unevaluated_properties != nullptr || property_names != nullptr || min_properties > 0 ||
         max_properties != kUnbounded;
}

Schema& Workspace::add_schema(unsigned types) {
  effort.spend(sizeof(Schema) / 4);
  return schemas_.emplace_back(Schema{.types = types});
}

const Schema* Workspace::negation(const Schema* schema) {
  if (schema == nullptr) return nothing();
  return remembered(negations_, schema, [&] {
    Schema& other = add_schema();
    other.conditions = {{schema, nothing()}};
    return &other;
  });
}

const Schema* Workspace::with_member(const std::string& name, const Schema* value) {
  return remembered(with_member_, {name, value}, [&] {
    Schema& object = add_schema(kObject);
    object.required = {name};
    if (value != nullptr) object.properties[name] = value;
    return &object;
  });
}

const Schema* Workspace::without_member(const std::string& name) {
  return remembered(without_member_, name, [&] {
    Schema& object = add_schema(kObject);
    object.properties[name] = nothing();
    return &object;
  });
}

const Dfa* Workspace::mismatches(const TextRule& rule) {
  if (rule.undisputed == nullptr) return nullptr;
  return &lexicon.both(lexicon.all_but(*rule.matches), *rule.undisputed);
}

}  // namespace paceline::grammar
