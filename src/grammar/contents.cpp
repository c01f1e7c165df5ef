#include "grammar/contents.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "grammar/languages.h"

namespace paceline::grammar {
namespace {

/// Each count takes states here, so greater limits are lowered to these.
constexpr int kMaxKeyLength = 256;
constexpr int kMaxCountedMembers = 256;
constexpr std::size_t kMaxKindsOfKey = 64;
constexpr int kMaxDistinctIntegers = 256;

bool is_strict(const Shape& shape) { return std::ranges::all_of(shape.parts, &Schema::strict); }

/// Keys that the same `patternProperties` match.
struct KindOfKey {
  const Dfa* keys;
  std::vector<std::pair<const Schema*, const Schema*>>
      matches;  ///< A part, and its value's schema.
};

std::vector<KindOfKey> split_by_patterns(std::vector<KindOfKey> kinds, const Shape& shape,
                                         Workspace& workspace) {
  for (const Schema* part : shape.parts) {
    for (const auto& [names, value] : part->pattern_properties) {
      std::vector<KindOfKey> finer;
      for (KindOfKey& kind : kinds) {
        finer.push_back(
            {&workspace.lexicon.both(*kind.keys, *workspace.mismatches(names)), kind.matches});
        kind.matches.emplace_back(part, value);
        finer.push_back({&workspace.lexicon.both(*kind.keys, *names.matches), kind.matches});
      }
      std::erase_if(finer, [](const KindOfKey& kind) { return kind.keys->accepts_nothing(); });
      std::ranges::stable_sort(finer, {},
                               [](const KindOfKey& kind) { return kind.matches.size(); });
      if (finer.size() > kMaxKindsOfKey) finer.resize(kMaxKindsOfKey);
      kinds = std::move(finer);
    }
  }
  return kinds;
}

Schemas value_of(const KindOfKey& kind, const Shape& shape) {
  Schemas value;
  for (const Schema* part : shape.parts) {
    const std::size_t before = value.size();
    for (const auto& [owner, schema] : kind.matches) {
      if (owner == part) value.push_back(schema);
    }
    if (value.size() == before) value.push_back(part->additional_properties);
  }
  std::erase(value, nullptr);
  return value.empty() ? shape.all(&Schema::unevaluated_properties) : value;
}

/// What `propertyNames` allows, as alternatives.
std::vector<const Dfa*> allowed_keys(const Shape& shape, Shapes& shapes, Lexicon& lexicon) {
  std::vector<const Dfa*> allowed;
  for (const Shape& key : shapes.of(shape.all(&Schema::property_names))) {
    if ((key.types() & kString) == 0) continue;
    const int most = key.least(&Schema::max_length);
    const Dfa& lengths =
        lexicon.of_length(0, most == kUnbounded ? most : std::min(most, kMaxKeyLength));
    allowed.push_back(&lexicon.both(shapes.strings(key), lengths));
  }
  return allowed;
}

/// The members whose keys the shape does not name. `needed` if it cannot do without some.
std::vector<Entry::Form> further_members(const Shape& shape, bool needed, Shapes& shapes,
                                         Workspace& workspace) {
  const Schemas unmatched = value_of({}, shape);
  const bool invited =
      (needed || !unmatched.empty() || !shape.lists_properties()) && !shapes.of(unmatched).empty();
  const auto has_patterns = [](const Schema* part) { return !part->pattern_properties.empty(); };
  if (!invited && std::ranges::none_of(shape.parts, has_patterns)) return {};

  std::vector<std::string> named = shape.property_names();
  for (const Schema* part : shape.parts) {
    for (const auto& [name, value] : part->properties) {
      if (!part->property_order) named.push_back(name);
    }
  }
  Lexicon& lexicon = workspace.lexicon;
  const Dfa& unnamed = named.empty() ? lexicon.any_text() : lexicon.all_but(lexicon.one_of(named));
  std::vector<KindOfKey> kinds;
  for (const Dfa* keys : allowed_keys(shape, shapes, lexicon)) kinds.push_back({keys});
  std::vector<Entry::Form> forms;
  for (const KindOfKey& kind : split_by_patterns(kinds, shape, workspace)) {
    if (kind.matches.empty() && !invited) continue;
    forms.push_back({&lexicon.both(*kind.keys, unnamed), value_of(kind, shape)});
  }
  return forms;
}

/// A schema for each value of `item`, or nothing if there are too many to list.
std::optional<Schemas> list_values(const Schemas& item, Shapes& shapes, Workspace& workspace) {
  Schemas values;
  unsigned constants = 0;
  std::set<Number> numbers;
  std::set<std::string> strings;
  const auto add_number = [&](Number value) {
    if (!numbers.insert(value).second) return;
    Schema& only = workspace.add_schema(kNumber);
    only.range.least = only.range.most = value;
    values.push_back(&only);
  };
  for (const Shape& shape : shapes.of(item)) {
    workspace.effort.spend(shape.weight());
    const unsigned types = shape.types();
    if ((types & (kArray | kObject)) != 0) return std::nullopt;
    constants |= types;
    if ((types & kString) != 0) {
      const auto listed = shape.listed_strings();
      if (!listed) return std::nullopt;
      for (const std::string& text : *listed) {
        if (!strings.insert(text).second) continue;
        Schema& only = workspace.add_schema(kString);
        only.strings = {text};
        values.push_back(&only);
      }
    }
    if ((types & kNumber) == 0) continue;
    if (const auto listed = shape.listed_numbers()) {
      for (const Schema::NumberLiteral& number : *listed) add_number(number.value);
      continue;
    }
    const NumberRange range = shape.range();
    if (range.fractions || !(range.most - range.least <= kMaxDistinctIntegers)) return std::nullopt;
    for (int offset = 0; offset <= kMaxDistinctIntegers; ++offset) {
      const Number value = std::ceil(range.least) + offset;
      if (range.holds(value)) add_number(value);
    }
  }
  for (const unsigned type : {kNull, kTrue, kFalse}) {
    if ((constants & type) != 0) values.push_back(&workspace.add_schema(type));
  }
  return values;
}

/// Strings whose length, or numbers whose size, no other `index` below `count` shares.
const Schema* class_of_values(int index, int count, const Shape& item, Workspace& workspace) {
  constexpr Number kWidthWithoutBounds = 1000;
  Schema& schema = workspace.add_schema(kString | kNumber);
  schema.patterns = {{&workspace.lexicon.of_period((index + 1) % count, count)}};
  const NumberRange range = item.range();
  const Number span = range.most - range.least;
  const Number width = std::isfinite(span) ? span / count : kWidthWithoutBounds;
  const Number start = std::isfinite(range.least)  ? range.least
                       : std::isfinite(range.most) ? range.most - width * count
                                                   : 0;
  if (index > 0) schema.range.least = start + width * index;
  if (index + 1 < count) {
    schema.range.most = std::nextafter(start + width * (index + 1), -NumberRange::kInfinity);
  }
  return &schema;
}

void make_unique(Items& items, bool strict, Shapes& shapes, Workspace& workspace) {
  const Schemas item = items.by_position.back();
  const auto values =
      items.by_position.size() == 1 ? list_values(item, shapes, workspace) : std::nullopt;
  if (values) {
    for (const Schema* value : *values) items.distinct.emplace_back(item).push_back(value);
    return;
  }
  if (!strict) return;
  // There is no remembering open values, so the array is as short as may be.
  const int count = items.most = std::max(items.least, 1);
  if (count == 1 || shapes.of(item).empty()) return;
  workspace.effort.spend(count);
  items.by_position.resize(count, item);
  for (int index = 0; index < count; ++index) {
    items.by_position[index].push_back(
        class_of_values(index, count, shapes.of(item).front(), workspace));
  }
}

}  // namespace

List members_of(const Shape& shape, Shapes& shapes, Workspace& workspace) {
  Lexicon& lexicon = workspace.lexicon;
  std::set<std::string> required;
  for (const Schema* part : shape.parts)
    required.insert(part->required.begin(), part->required.end());
  const std::vector<const Dfa*> allowed = allowed_keys(shape, shapes, lexicon);

  List list{.least = shape.greatest(&Schema::min_properties),
            .most = shape.least(&Schema::max_properties)};
  for (const std::string& name : shape.property_names()) {
    workspace.effort.spend(shape.parts.size() + name.size());
    Entry entry{.name = name, .is_named = true, .required = required.contains(name)};
    if (std::ranges::any_of(allowed, [&](const Dfa* keys) { return contains(*keys, name); })) {
      entry.forms = {{&lexicon.one_of({name}), shape.property(name)}};
    }
    list.entries.push_back(std::move(entry));
  }

  const auto named = static_cast<int>(list.entries.size());
  const auto further = further_members(shape, list.least > named, shapes, workspace);
  const int missing = list.least - static_cast<int>(required.size());
  if (missing <= 0) list.least = 0;
  if (further.empty()) {
    if (list.most >= named) list.most = kUnbounded;
    return list;
  }
  for (int index = 0; index < missing; ++index) {
    workspace.effort.spend(Effort::kStepsPerState);
    Entry& entry = list.entries.emplace_back(Entry{.forms = further});
    if (missing == 1 || !is_strict(shape)) continue;
    // Keys that have to be counted are sure to differ if their lengths do.
    for (Entry::Form& form : entry.forms) {
      form.keys = &lexicon.both(*form.keys, lexicon.of_period((index + 1) % missing, missing));
    }
  }
  list.entries.push_back({.forms = further, .repeats = true});
  if (list.most != kUnbounded) {
    list.most = std::min(list.most, std::max({kMaxCountedMembers, list.least, named}));
  }
  return list;
}

Items items_of(const Shape& shape, Shapes& shapes, Workspace& workspace) {
  Items items{.least = shape.greatest(&Schema::min_items), .most = shape.least(&Schema::max_items)};
  std::size_t leading = 0;
  for (const Schema* part : shape.parts) leading = std::max(leading, part->prefix_items.size());

  // What an array has to contain comes first.
  Schemas contained;
  for (const Schema* part : shape.parts) {
    if (part->contains == nullptr) continue;
    workspace.effort.spend(part->min_contains);
    contained.insert(contained.end(), part->min_contains, part->contains);
    items.most = std::min(items.most, part->max_contains);
  }
  items.least = std::max(items.least, static_cast<int>(contained.size()));
  for (std::size_t index = 0; index <= std::max(leading, contained.size()); ++index) {
    workspace.effort.spend(shape.parts.size());
    items.by_position.push_back(shape.item(index));
    if (index < contained.size()) items.by_position.back().push_back(contained[index]);
  }
  if (items.least <= items.most && items.most > 1 &&
      std::ranges::any_of(shape.parts, &Schema::unique_items)) {
    make_unique(items, is_strict(shape), shapes, workspace);
  }
  return items;
}

}  // namespace paceline::grammar
