#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "grammar/lexicon.h"

namespace paceline::grammar {

/// Kinds of JSON value, as bits.
enum Types : std::uint8_t {
  kNull = 1,
  kTrue = 2,
  kFalse = 4,
  kInteger = 8,
  kFraction = 16,
  kNumber = kInteger | kFraction,
  kString = 32,
  kArray = 64,
  kObject = 128,
  kAnyType = 255,
};

struct Schema;
/// Schemas that must all hold. An empty list allows anything.
using Schemas = std::vector<const Schema*>;

/// A `pattern` or a `format`.
struct TextRule {
  const Dfa* matches;
  /// Texts that are sure not to match if they are outside `matches`, whatever dialect of regexes a
  /// validator has. Null for a format, of which only the usual forms are known.
  const Dfa* undisputed = nullptr;
};

/// One schema's keywords, read and checked. A null schema pointer allows anything.
struct Schema {
  struct Union {
    Schemas branches;
    bool exclusive = false;  ///< From `oneOf`.
  };
  /// From `if`, and also from `not`, `dependencies` and the other branches of a `oneOf`.
  struct Condition {
    const Schema* test;
    const Schema* then = nullptr;
    const Schema* otherwise = nullptr;
  };
  struct NumberLiteral {
    Number value;
    std::string text;
  };
  struct PatternProperty {
    TextRule names;
    const Schema* value;
  };

  std::string path;    ///< For messages.
  bool strict = true;  ///< Otherwise, too much is allowed sooner than too little.
  unsigned types = kAnyType;
  Schemas all_of;  ///< With `$ref`, `enum` and `const`.
  std::vector<Union> unions;
  std::vector<Condition> conditions;

  NumberRange range;
  std::optional<std::vector<NumberLiteral>> numbers;  ///< The only ones allowed.

  int min_length = 0;
  int max_length = kUnbounded;
  std::vector<TextRule> patterns;
  std::optional<std::vector<std::string>> strings;  ///< The only ones allowed, as listed.

  Schemas prefix_items;
  const Schema* items = nullptr;
  const Schema* unevaluated_items = nullptr;
  const Schema* contains = nullptr;
  int min_contains = 1;
  int max_contains = kUnbounded;
  int min_items = 0;
  int max_items = kUnbounded;
  bool unique_items = false;

  std::optional<std::vector<std::string>> property_order;  ///< Set if it has `properties`.
  std::map<std::string, const Schema*> properties;
  std::vector<PatternProperty> pattern_properties;
  std::vector<std::string> required;
  const Schema* additional_properties = nullptr;
  const Schema* unevaluated_properties = nullptr;
  const Schema* property_names = nullptr;
  int min_properties = 0;
  int max_properties = kUnbounded;

  bool describes_arrays() const;
  bool describes_objects() const;
};

/// What one compilation makes on the way. All of it stays in place until the end.
class Workspace {
 public:
  Workspace() = default;
  Workspace(const Workspace&) = delete;

  Schema& add_schema(unsigned types = kAnyType);
  const Schema* nothing() const { return &nothing_; }
  /// The values that `schema` does not allow.
  const Schema* negation(const Schema* schema);
  /// Objects that have the member, with such a value; and objects that lack it.
  const Schema* with_member(const std::string& name, const Schema* value = nullptr);
  const Schema* without_member(const std::string& name);
  /// Texts that are sure not to match. Null if there is no telling.
  const Dfa* mismatches(const TextRule& rule);

  Effort effort;
  Lexicon lexicon{effort};

 private:
  const Schema nothing_{.types = 0};
  std::deque<Schema> schemas_;
  std::map<const Schema*, const Schema*> negations_;
  std::map<std::pair<std::string, const Schema*>, const Schema*> with_member_;
  std::map<std::string, const Schema*> without_member_;
};

}  // namespace paceline::grammar
