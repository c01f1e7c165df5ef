#include "grammar/shapes.h"

#include <algorithm>
#include <set>

#include "grammar/languages.h"
#include "grammar/violations.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::grammar {
namespace {

constexpr int kMaxReferenceDepth = 64;
constexpr std::size_t kMaxAlternatives = 1024;
constexpr int kSearchLevels = 3;
constexpr int kMaxNesting = 6;
/// Alternatives that overlap multiply an automaton's states, so a test is failed in few ways.
constexpr std::size_t kMaxViolations = 6;

}  // namespace

std::size_t Shape::weight() const {
  std::size_t weight = 8 + conditions.size();
  for (const Schema* part : parts) {
    weight += 1 + part->pattern_properties.size();
    if (part->strings) weight += 4 * part->strings->size();
    if (part->numbers) weight += 4 * part->numbers->size();
  }
  return weight;
}

unsigned Shape::types() const {
  unsigned types = kAnyType;
  for (const Schema* part : parts) types &= part->types;
  return types;
}

NumberRange Shape::range() const {
  NumberRange range{.integers = (types() & kInteger) != 0, .fractions = (types() & kFraction) != 0};
  for (const Schema* part : parts) {
    range.least = std::max(range.least, part->range.least);
    range.most = std::min(range.most, part->range.most);
    for (const Step& step : part->range.steps) {
      range.steps.push_back(step);
      range.fractions &= step.exponent < 0;
    }
  }
  return range;
}

std::optional<std::vector<Schema::NumberLiteral>> Shape::listed_numbers() const {
  std::optional<std::vector<Schema::NumberLiteral>> listed;
  for (const Schema* part : parts) {
    if (!part->numbers) continue;
    std::vector<Number> values;
    for (const Schema::NumberLiteral& number : *part->numbers) values.push_back(number.value);
    std::ranges::sort(values);
    if (!listed) listed = part->numbers;
    std::erase_if(*listed, [&, range = range()](const Schema::NumberLiteral& number) {
      return !range.holds(number.value) || !std::ranges::binary_search(values, number.value);
    });
  }
  return listed;
}

std::optional<std::vector<std::string>> Shape::listed_strings() const {
  std::optional<std::vector<std::string>> listed;
  for (const Schema* part : parts) {
    if (!part->strings) continue;
    if (!listed) {
      listed = part->strings;
      continue;
    }
    const std::set<std::string_view> own(part->strings->begin(), part->strings->end());
    std::erase_if(*listed, [&](const std::string& text) { return !own.contains(text); });
  }
  if (!listed) return listed;
  for (const Schema* part : parts) {
    std::erase_if(*listed, [&](const std::string& text) {
      const auto length = static_cast<int>(count_characters(text));
      const auto matches = [&](const TextRule& rule) { return contains(*rule.matches, text); };
      return length < part->min_length || length > part->max_length ||
             !std::ranges::all_of(part->patterns, matches);
    });
  }
  return listed;
}

Schemas Shape::item(std::size_t index) const {
  Schemas schemas;
  for (const Schema* part : parts) {
    schemas.push_back(index < part->prefix_items.size() ? part->prefix_items[index] : part->items);
  }
  std::erase(schemas, nullptr);
  return schemas.empty() ? all(&Schema::unevaluated_items) : schemas;
}

Schemas Shape::property(const std::string& name) const {
  Schemas schemas;
  bool evaluated = false;
  for (const Schema* part : parts) {
    const std::size_t before = schemas.size();
    if (const auto own = part->properties.find(name); own != part->properties.end()) {
      schemas.push_back(own->second);
      if (!part->property_order) continue;  // The part is ours, and not the author's.
    }
    for (const auto& [names, value] : part->pattern_properties) {
      if (contains(*names.matches, name)) schemas.push_back(value);
    }
    if (schemas.size() == before && part->additional_properties != nullptr) {
      schemas.push_back(part->additional_properties);
    }
    evaluated |= schemas.size() > before;
  }
  if (evaluated) return schemas;
  for (const Schema* schema : all(&Schema::unevaluated_properties)) schemas.push_back(schema);
  return schemas;
}

std::vector<std::string> Shape::property_names() const {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  const auto add = [&](const std::vector<std::string>& more) {
    for (const std::string& name : more) {
      if (seen.insert(name).second) names.push_back(name);
    }
  };
  for (const Schema* part : parts) {
    if (part->property_order) add(*part->property_order);
  }
  for (const Schema* part : parts) add(part->required);
  return names;
}

bool Shape::lists_properties() const {
  return std::ranges::any_of(parts, [](const Schema* part) {
    return part->property_order || !part->pattern_properties.empty();
  });
}

Schemas Shape::all(const Schema* Schema::*field) const {
  Schemas schemas;
  for (const Schema* part : parts) {
    if (part->*field != nullptr) schemas.push_back(part->*field);
  }
  return schemas;
}

int Shape::greatest(int Schema::*field) const {
  int value = 0;
  for (const Schema* part : parts) value = std::max(value, part->*field);
  return value;
}

int Shape::least(int Schema::*field) const {
  int value = kUnbounded;
  for (const Schema* part : parts) value = std::min(value, part->*field);
  return value;
}

const Dfa& Shapes::strings(const Shape& shape) {
  Lexicon& lexicon = workspace_.lexicon;
  if (const auto listed = shape.listed_strings()) return lexicon.one_of(*listed);
  const Dfa* language = &lexicon.any_text();
  for (const Schema* part : shape.parts) {
    for (const TextRule& rule : part->patterns) language = &lexicon.both(*language, *rule.matches);
  }
  return lexicon.both(*language, lexicon.of_length(shape.greatest(&Schema::min_length)));
}

// Multiplying out references and unions.

const std::vector<Shape>& Shapes::outlines(const Schemas& schemas) {
  workspace_.effort.spend(8 + schemas.size());
  return remembered(outlines_, schemas, [&] {
    std::vector<Shape> shapes(1);
    for (const Schema* schema : schemas) narrow(shapes, schema);
    return shapes;
  });
}

void Shapes::narrow(std::vector<Shape>& shapes, const Schema* schema, int depth) {
  if (schema == nullptr) return;
  if (depth > kMaxReferenceDepth) {
    fail(ErrorKind::invalid_argument,
         "the schema at {} refers to itself with no array or object in between, or nests $ref, "
         "allOf, anyOf and oneOf more than {} deep",
         quote_for_error(schema->path), kMaxReferenceDepth);
  }
  workspace_.effort.spend(8);
  for (Shape& shape : shapes) {
    workspace_.effort.spend(8 + shape.parts.size() + schema->conditions.size());
    if (std::ranges::count(shape.parts, schema) > 0) continue;
    shape.parts.push_back(schema);
    shape.conditions.insert(shape.conditions.end(), schema->conditions.rbegin(),
                            schema->conditions.rend());
  }
  std::erase_if(shapes, [](const Shape& shape) { return shape.types() == 0; });
  for (const Schema* part : schema->all_of) narrow(shapes, part, depth + 1);
  for (const Schema::Union& choice : schema->unions)
    narrow_by_union(shapes, *schema, choice, depth);
}

void Shapes::narrow_by_union(std::vector<Shape>& shapes, const Schema& schema,
                             const Schema::Union& choice, int depth) {
  std::vector<Shape> all;
  for (const Schema* const& branch : choice.branches) {
    std::vector<Shape> some = shapes;
    narrow(some, branch, depth + 1);
    for (Shape& shape : some) {
      for (const Schema* const& other : choice.branches) {
        if (!choice.exclusive) break;
        if (&other != &branch) shape.conditions.push_back({other, workspace_.nothing()});
      }
      workspace_.effort.spend(shape.weight());
      all.push_back(std::move(shape));
    }
    if (all.size() <= kMaxAlternatives) continue;
    fail(ErrorKind::invalid_argument, "the schema at {} gives one value more than {} alternatives",
         quote_for_error(schema.path), kMaxAlternatives);
  }
  shapes = std::move(all);
}

// Turning conditions into parts.

const std::vector<Shape>& Shapes::settled(const Schemas& schemas, int nesting) {
  workspace_.effort.spend(8 + schemas.size());
  return remembered(settled_, schemas, [&] {
    std::vector<Shape> cases;
    for (const Shape& outline : outlines(schemas)) settle(outline, nesting + 1, cases);
    return cases;
  });
}

void Shapes::settle(const Shape& outline, int nesting, std::vector<Shape>& cases) {
  const std::size_t enough = cases.size() + most_cases_;
  for (std::vector<Shape> pending = {outline}; !pending.empty() && cases.size() < enough;) {
    Shape shape = std::move(pending.back());
    pending.pop_back();
    // The branches of most unions differ in a type or a tag, and then there is nothing to do.
    std::vector<Schema::Condition>& conditions = shape.conditions;
    while (!conditions.empty() && conditions.back().otherwise == nullptr &&
           !may_match(shape, conditions.back().test)) {
      conditions.pop_back();
    }
    if (conditions.empty()) {
      cases.push_back(std::move(shape));
      continue;
    }
    const Schema::Condition condition = conditions.back();
    conditions.pop_back();
    const std::vector<Shape> halves = split(shape, condition, nesting);
    pending.insert(pending.end(), halves.rbegin(), halves.rend());
  }
}

/// The shape's values that fail the test, then those that pass it.
std::vector<Shape> Shapes::split(const Shape& shape, const Schema::Condition& condition,
                                 int nesting) {
  if (!may_match(shape, condition.test)) return possible(shape, {condition.otherwise}, nesting);
  std::vector<Shape> cases;
  const auto add_failing = [&](const Schemas& violations, std::size_t enough) {
    for (std::size_t i = 0; i < violations.size() && cases.size() < enough; ++i) {
      for (Shape& failing : possible(shape, {violations[i], condition.otherwise}, nesting)) {
        cases.push_back(std::move(failing));
      }
    }
  };
  const Violations violations = violations_of(*condition.test, shape, workspace_);
  add_failing(violations.natural, kMaxViolations);
  add_failing(violations.last_resorts, 1);
  for (Shape& passing : possible(shape, {condition.test, condition.then}, nesting)) {
    cases.push_back(std::move(passing));
  }
  return cases;
}

std::vector<Shape> Shapes::possible(const Shape& shape, const Schemas& further, int nesting) {
  workspace_.effort.spend(shape.weight());
  std::vector<Shape> shapes = {shape};
  for (const Schema* schema : further) narrow(shapes, schema);
  std::erase_if(shapes, [&](const Shape& narrowed) {
    return !may_have_value(narrowed, {kSearchLevels, nesting < kMaxNesting ? nesting : -1});
  });
  return shapes;
}

// Looking for a reason that no value fits.

bool Shapes::may_match(const Shape& shape, const Schema* test) {
  std::vector<Shape> shapes = {{shape.parts}};
  narrow(shapes, test);
  return std::ranges::any_of(shapes, [&](const Shape& both) {
    return may_have_value(both, {kSearchLevels, -1});
  });
}

bool Shapes::may_have_value(const Schemas& schemas, Search search) {
  return std::ranges::any_of(
      search.nesting < 0 ? outlines(schemas) : settled(schemas, search.nesting),
      [&](const Shape& shape) { return may_have_value(shape, search); });
}

bool Shapes::may_have_value(const Shape& shape, Search search) {
  workspace_.effort.spend(shape.weight());
  if (may_have_scalar(shape)) return true;
  const unsigned types = shape.types();
  if (search.levels-- == 0) return (types & (kArray | kObject)) != 0;

  const int items = shape.greatest(&Schema::min_items);
  bool array = (types & kArray) != 0 && items <= shape.least(&Schema::max_items);
  for (int index = 0; array && index < items; ++index) {
    array = may_have_value(shape.item(index), search);
  }
  const auto has_its_members = [&](const Schema* part) {
    return std::ranges::all_of(part->required, [&](const std::string& name) {
      return may_have_value(shape.property(name), search);
    });
  };
  return array || ((types & kObject) != 0 && std::ranges::all_of(shape.parts, has_its_members));
}

bool Shapes::may_have_scalar(const Shape& shape) {
  const unsigned types = shape.types();
  if ((types & (kNull | kTrue | kFalse)) != 0) return true;
  if ((types & kNumber) != 0) {
    const auto listed = shape.listed_numbers();
    if (listed ? !listed->empty() : shape.range().least <= shape.range().most) return true;
  }
  if ((types & kString) == 0) return false;
  if (const auto listed = shape.listed_strings()) return !listed->empty();
  return shape.greatest(&Schema::min_length) <= shape.least(&Schema::max_length) &&
         !strings(shape).accepts_nothing();
}

}  // namespace paceline::grammar
