#include "grammar/violations.h"

#include <algorithm>
#include <cmath>

namespace paceline::grammar {
namespace {

class ViolationFinder {
 public:
  ViolationFinder(const Shape& shape, Workspace& workspace)
      : shape_(shape), names_(shape.property_names()), workspace_(workspace) {}

  Violations find(const Schema& test) {
    add_all(test);
    return {found_, last_resorts_};
  }

 private:
  /// The test has been multiplied out before, so its references do not lead round in a circle.
  void add_all(const Schema& test) {
    workspace_.effort.spend((8 + names_.size()) *
                            (8 + test.properties.size() + test.required.size()) / 8);
    if (const unsigned others = shape_.types() & ~test.types) add(others);
    const unsigned shared = shape_.types() & test.types;
    if ((shared & kNumber) != 0) add_numbers(test);
    if ((shared & kString) != 0) add_strings(test);
    if ((shared & kArray) != 0) add_arrays(test);
    if ((shared & kObject) != 0) add_objects(test);

    for (const Schema* part : test.all_of) add_all(*part);
    for (const Schema::Union& choice : test.unions) {
      Schema& none = add(kAnyType);
      for (const Schema* branch : choice.branches) none.all_of.push_back(negation(branch));
    }
    for (const auto& [condition, then, otherwise] : test.conditions) {
      if (then != nullptr) add(kAnyType).all_of = {condition, negation(then)};
      if (otherwise != nullptr) add(kAnyType).all_of = {negation(condition), negation(otherwise)};
    }
  }

  Schema& add(unsigned types) {
    Schema& schema = workspace_.add_schema(types);
    found_.push_back(&schema);
    return schema;
  }

  const Schema* negation(const Schema* schema) { return workspace_.negation(schema); }

  void add_counts(const Schema& test, unsigned type, int Schema::*least, int Schema::*most) {
    if (test.*least > 0) add(type).*most = test.*least - 1;
    if (test.*most != kUnbounded) add(type).*least = test.*most + 1;
  }

  /// Both ends are left out.
  void add_between(Number low, Number high) {
    NumberRange& range = add(kNumber).range;
    if (std::isfinite(low)) range.least = std::nextafter(low, high);
    if (std::isfinite(high)) range.most = std::nextafter(high, low);
  }

  void add_numbers(const Schema& test) {
    constexpr Number kInfinity = NumberRange::kInfinity;
    if (std::isfinite(test.range.least)) add_between(-kInfinity, test.range.least);
    if (std::isfinite(test.range.most)) add_between(test.range.most, kInfinity);
    if (!test.numbers) return;
    std::vector<Number> ends = {-kInfinity, kInfinity};
    for (const Schema::NumberLiteral& number : *test.numbers) ends.push_back(number.value);
    std::ranges::sort(ends);
    for (std::size_t i = 1; i < ends.size(); ++i) {
      if (ends[i - 1] < ends[i]) add_between(ends[i - 1], ends[i]);
    }
  }

  void add_strings(const Schema& test) {
    Lexicon& lexicon = workspace_.lexicon;
    const auto add_outside = [&](const TextRule& rule) {
      if (const Dfa* others = workspace_.mismatches(rule)) add(kString).patterns = {{others}};
    };
    if (test.strings) add_outside({&lexicon.one_of(*test.strings), &lexicon.any_text()});
    for (const TextRule& rule : test.patterns) add_outside(rule);
    add_counts(test, kString, &Schema::min_length, &Schema::max_length);
  }

  void add_arrays(const Schema& test) {
    add_counts(test, kArray, &Schema::min_items, &Schema::max_items);
    Schemas items = test.prefix_items;
    if (test.items != nullptr) items.push_back(test.items);
    for (std::size_t index = 0; index < items.size(); ++index) {
      workspace_.effort.spend(index);
      Schema& wrong = add(kArray);
      wrong.min_items = static_cast<int>(index) + 1;
      wrong.prefix_items.resize(index);
      wrong.prefix_items.push_back(negation(items[index]));
    }
    if (test.contains != nullptr && test.min_contains > 0) {
      add(kArray).items = negation(test.contains);
    }
  }

  void add_objects(const Schema& test) {
    for (const std::string& name : test.required) {
      // A key that would not be written anyway costs nothing to leave out, so no other way is due.
      if (shape_.lists_properties() && std::ranges::count(names_, name) == 0) {
        return found_.push_back(workspace_.without_member(name));
      }
    }
    for (const std::string& name : test.required) found_.push_back(workspace_.without_member(name));
    add_counts(test, kObject, &Schema::min_properties, &Schema::max_properties);

    if (test.unevaluated_properties != nullptr) return;  // What it means depends on other parts.
    const Shape tested{{&test}};
    for (const std::string& name : names_) {
      for (const Schema* value : tested.property(name)) {
        found_.push_back(workspace_.with_member(name, negation(value)));
      }
    }
    for (const auto& [name, value] : test.properties) {
      if (std::ranges::count(names_, name) > 0) continue;
      last_resorts_.push_back(workspace_.with_member(name, negation(value)));
    }
  }

  const Shape& shape_;
  const std::vector<std::string> names_;
  Workspace& workspace_;
  Schemas found_;
  Schemas last_resorts_;
};

}  // namespace

Violations violations_of(const Schema& test, const Shape& shape, Workspace& workspace) {
  return ViolationFinder(shape, workspace).find(test);
}

}  // namespace paceline::grammar
