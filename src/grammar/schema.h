#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/languages.h"
#include "grammar/numbers.h"

namespace paceline::grammar {

inline constexpr std::size_t kMaxSchemaBytes = 262'144;
/// Each count takes states, so a greater `maxLength` or `maxItems` is lowered to these.
inline constexpr int kMaxBoundedLength = 10'000;
inline constexpr int kMaxBoundedItems = 1'000;

/// Kinds of JSON value, as bits.
enum Types : std::uint8_t {
  kNull = 1,
  kTrue = 2,
  kFalse = 4,
  kInteger = 8,
  kFraction = 16,
  kString = 32,
  kArray = 64,
  kObject = 128,
  kAnyType = 255,
};

/// One schema's keywords, read and checked. A null schema pointer allows anything.
struct Schema {
  struct Union {
    std::vector<const Schema*> branches;
    bool exclusive = false;  ///< From `oneOf`.
  };
  struct NumberLiteral {
    Number value;
    std::string text;
  };

  std::string path;  ///< For messages.
  unsigned types = kAnyType;
  std::vector<const Schema*> all_of;  ///< With `$ref`, `enum` and `const`.
  std::vector<Union> unions;

  NumberRange range;
  std::optional<std::vector<NumberLiteral>> numbers;  ///< The only ones allowed.

  int min_length = 0;
  int max_length = kUnbounded;
  std::vector<Dfa> patterns;  ///< Also for formats, and for the strings of an `enum`.

  std::vector<const Schema*> prefix_items;
  const Schema* items = nullptr;
  int min_items = 0;
  int max_items = kUnbounded;

  std::optional<std::vector<std::string>> property_order;
  std::map<std::string, const Schema*> properties;
  std::vector<std::string> required;
  const Schema* additional_properties = nullptr;
  const Schema* property_names = nullptr;

  bool describes_containers() const {
    return !prefix_items.empty() || items != nullptr || min_items > 0 || max_items != kUnbounded ||
           property_order || !required.empty() || additional_properties != nullptr ||
           property_names != nullptr;
  }
};

/// The root, then all that it refers to. Throws an Error that names the keyword and where it is.
std::deque<Schema> read_schemas(std::string_view text, Effort& effort);

}  // namespace paceline::grammar
