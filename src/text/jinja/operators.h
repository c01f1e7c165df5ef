#pragma once

#include <compare>
#include <cstdint>
#include <string_view>

#include "text/jinja/value.h"

namespace paceline::jinja {

enum class Operator : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

/// As in Python, except that an integer past 64 bits is an error.
Value operate(Operator op, const Value& left, const Value& right, Context& context);

bool equal(const Value& a, const Value& b, Context& context);
/// Throws for values that have no order.
std::partial_ordering compare(const Value& a, const Value& b, Context& context);

/// Null if the dict does not have the key.
const Value* find_entry(const Entries& entries, const Value& key, Context& context);
void set_entry(Entries& entries, const Value& key, Value value, Context& context);

}  // namespace paceline::jinja
