#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "text/jinja/value.h"

namespace paceline::jinja {

/// What a filter, test, method or function is given.
struct Call {
  const Value& self;  ///< What is filtered or tested, or whose method this is.
  const Arguments& arguments;
  Context& context;

  /// The argument for parameter i, passed by position or by name; undefined if left out.
  const Value& operator[](std::size_t i) const;
  std::int64_t integer_or(std::size_t i, std::int64_t fallback) const;
  MarkedText text_or(std::size_t i, const char* fallback) const;
  /// Any value as text, paid for: a small list may print very long.
  MarkedText printed(const Value& value) const;
};

struct Builtin {
  std::string_view name;
  /// Names with spaces between, or "*" to take the arguments as they come.
  std::string_view parameters;
  Value (*run)(const Call& call);
};

// Adding to the language is adding a row to one of these.
std::span<const Builtin> value_filters();
std::span<const Builtin> sequence_filters();
std::span<const Builtin> tests();
std::span<const Builtin> string_methods();
std::span<const Builtin> container_methods(const Value& self);
std::span<const Builtin> functions();

/// Null if there is none.
const Builtin* find_filter(std::string_view name);
const Builtin* find_test(std::string_view name);

/// Both throw for an unknown name.
Value apply_filter(std::string_view name, const Value& self, const Arguments& arguments,
                   Context& context);
bool apply_test(std::string_view name, const Value& self, const Arguments& arguments,
                Context& context);

/// A builtin as a value that a template can call. Its `self` is kept with it.
Value bind_builtin(const Builtin& builtin, Value self);
std::optional<Value> find_method(const Value& self, std::string_view name);
std::optional<Value> find_function(std::string_view name);

/// Python's int() of a number.
std::int64_t truncate_to_integer(const Value& number);

}  // namespace paceline::jinja
