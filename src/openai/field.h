#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "openai/json.h"

namespace paceline::openai {

/// A borrowed JSON value that knows its name, so that every complaint about it names it.
/// A null is the same as an absent value. The readers throw Error for a value of another type.
class Field {
 public:
  Field(const Json* value, std::string name);

  explicit operator bool() const { return value_ != nullptr; }
  const std::string& name() const { return name_; }
  /// Only of a field that is present.
  const Json& json() const { return *value_; }

  bool is_bool() const;
  bool is_string() const;
  bool is_array() const;
  bool is_object() const;
  /// Whether it equals an element of the array that `json_array` spells.
  bool is_one_of(std::string_view json_array) const;

  bool as_bool() const;
  int as_int() const;
  /// Any signed or unsigned 64-bit integer, as its bits.
  std::uint64_t as_bits() const;
  float as_float() const;
  const std::string& as_string() const;
  std::vector<int> as_ints() const;

  /// An array's length and elements.
  std::size_t size() const;
  Field at(std::size_t index) const;
  /// An object's members, less the nulls; and one of them, which is found by a linear search.
  std::vector<std::pair<std::string, Field>> members() const;
  Field operator[](const std::string& key) const;

  /// Throws "NAME must be EXPECTED, not VALUE".
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  Field member(const std::string& key, const Json* value) const;

  const Json* value_;
  std::string name_;
};

/// Reads an object's members, and remembers which of them nobody asked for.
class ObjectReader {
 public:
  explicit ObjectReader(Field object) : object_(std::move(object)) {}

  Field take(const std::string& key);
  /// Leaves `target` as it is where the member is absent.
  template <class T>
  void read(const std::string& key, T& target) {
    if (const Field field = take(key)) store(field, target);
  }
  bool was_taken(const std::string& key) const { return taken_.contains(key); }
  std::vector<std::string> untaken_keys() const;

 private:
  static void store(const Field& field, bool& target) { target = field.as_bool(); }
  static void store(const Field& field, int& target) { target = field.as_int(); }
  static void store(const Field& field, std::uint64_t& target) { target = field.as_bits(); }
  static void store(const Field& field, float& target) { target = field.as_float(); }
  static void store(const Field& field, std::string& target) { target = field.as_string(); }
  template <class T>
  static void store(const Field& field, std::optional<T>& target) {
    store(field, target.emplace());
  }

  Field object_;
  std::set<std::string> taken_;
};

}  // namespace paceline::openai
