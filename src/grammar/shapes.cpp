#include "grammar/shapes.h"

#include <algorithm>
#include <numeric>

#include "support/error.h"
#include "support/unicode.h"

namespace paceline::grammar {
namespace {

constexpr int kMaxReferenceDepth = 64;
constexpr std::size_t kMaxAlternatives = 1024;
constexpr int kTagDepth = 3;

void add_part(Shape& shape, const Schema* part) {
  if (std::ranges::count(shape.parts, part) == 0) shape.parts.push_back(part);
}

}  // namespace

unsigned Shape::types() const {
  unsigned types = kAnyType;
  for (const Schema* part : parts) types &= part->types;
  return types;
}

NumberRange Shape::range() const {
  NumberRange range{.whole = (types() & kFraction) == 0};
  for (const Schema* part : parts) {
    range.least = std::max(range.least, part->range.least);
    range.most = std::min(range.most, part->range.most);
    range.whole |= part->range.whole;
    range.multiple_of = std::lcm(range.multiple_of, part->range.multiple_of);
    if (range.multiple_of > kMaxStates) {
      fail(ErrorKind::invalid_argument, "the schema's multipleOf keywords combine to more than {}",
           kMaxStates);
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

Schemas Shape::item(std::size_t index) const {
  Schemas schemas;
  for (const Schema* part : parts) {
    schemas.push_back(index < part->prefix_items.size() ? part->prefix_items[index] : part->items);
  }
  std::erase(schemas, nullptr);
  return schemas;
}

Schemas Shape::property(const std::string& name) const {
  Schemas schemas;
  for (const Schema* part : parts) {
    const auto own = part->properties.find(name);
    schemas.push_back(own != part->properties.end() ? own->second : part->additional_properties);
  }
  std::erase(schemas, nullptr);
  return schemas;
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

const std::vector<Shape>& Shapes::of(const Schemas& schemas) {
  effort_.spend(8 + schemas.size());
  if (const auto known = shapes_.find(schemas); known != shapes_.end()) return known->second;
  std::vector<Shape> shapes(1);
  for (const Schema* schema : schemas) narrow(shapes, *schema, 0);
  return shapes_[schemas] = std::move(shapes);
}

void Shapes::narrow(std::vector<Shape>& shapes, const Schema& schema, int depth) {
  if (depth > kMaxReferenceDepth) {
    fail(ErrorKind::invalid_argument,
         "the schema at {} refers to itself with no array or object in between, or nests $ref, "
         "allOf, anyOf and oneOf more than {} deep",
         quote_for_error(schema.path), kMaxReferenceDepth);
  }
  effort_.spend(8);
  for (Shape& shape : shapes) {
    effort_.spend(8 + shape.parts.size());
    add_part(shape, &schema);
  }
  std::erase_if(shapes, [](const Shape& shape) { return shape.types() == 0; });
  for (const Schema* part : schema.all_of) narrow(shapes, *part, depth + 1);
  for (const Schema::Union& choice : schema.unions) {
    std::vector<Shape> all;
    for (const Schema* branch : choice.branches) {
      std::vector<Shape> some = shapes;
      narrow(some, *branch, depth + 1);
      all.insert(all.end(), some.begin(), some.end());
      if (all.size() <= kMaxAlternatives) continue;
      fail(ErrorKind::invalid_argument,
           "the schema at {} gives one value more than {} alternatives",
           quote_for_error(schema.path), kMaxAlternatives);
    }
    shapes = std::move(all);
  }
}

const Dfa& Shapes::strings(const Shape& shape) {
  Schemas parts = shape.parts;
  std::erase_if(parts, [](const Schema* part) {
    return part->patterns.empty() && part->min_length == 0 && part->max_length == kUnbounded;
  });
  if (const auto known = strings_.find(parts); known != strings_.end()) return known->second;
  Dfa language = texts_of_length(shape.greatest(&Schema::min_length),
                                 shape.least(&Schema::max_length), effort_);
  for (const Schema* part : parts) {
    for (const Dfa& pattern : part->patterns) language = intersection(language, pattern, effort_);
  }
  return strings_[parts] = std::move(language);
}

void Shapes::check_exclusive(const Schema& schema) {
  if (std::ranges::none_of(schema.unions, &Schema::Union::exclusive)) return;
  Schema& own = without_unions_.emplace_back(schema);
  own.unions.clear();
  for (const auto& [branches, exclusive] : schema.unions) {
    for (std::size_t second = 1; exclusive && second < branches.size(); ++second) {
      for (std::size_t first = 0; first < second; ++first) {
        if (!may_have_value({&own, branches[first], branches[second]}, kTagDepth)) continue;
        fail(ErrorKind::invalid_argument,
             "the schema's keyword oneOf at {} needs branches that differ in type or in a required "
             "tag, but {} and {} may both match; use anyOf",
             quote_for_error(schema.path), first, second);
      }
    }
  }
}

bool Shapes::may_have_value(const Schemas& schemas, int depth) {
  return std::ranges::any_of(of(schemas),
                             [&](const Shape& shape) { return may_have_value(shape, depth); });
}

bool Shapes::may_have_value(const Shape& shape, int depth) {
  const unsigned types = shape.types();
  if ((types & (kNull | kTrue | kFalse)) != 0) return true;
  if ((types & kString) != 0 && !strings(shape).accepts_nothing()) return true;
  if ((types & kInteger) != 0) {
    const auto listed = shape.listed_numbers();
    if (listed ? !listed->empty() : shape.range().least <= shape.range().most) return true;
  }
  if (depth == 0) return (types & (kArray | kObject)) != 0;

  const int items = shape.greatest(&Schema::min_items);
  bool array = (types & kArray) != 0 && items <= shape.least(&Schema::max_items);
  for (int index = 0; array && index < items; ++index) {
    array = may_have_value(shape.item(index), depth - 1);
  }
  const auto has_its_members = [&](const Schema* part) {
    return std::ranges::all_of(part->required, [&](const std::string& name) {
      return may_have_value(shape.property(name), depth - 1);
    });
  };
  return array || ((types & kObject) != 0 && std::ranges::all_of(shape.parts, has_its_members));
}

}  // namespace paceline::grammar
