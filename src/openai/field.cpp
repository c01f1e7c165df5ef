#include "openai/field.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/unicode.h"

namespace paceline::openai {
namespace {

/// Data-frame libraries write 5 as 5.0 in a column that has gaps, so that counts too.
bool is_whole_number(const Json* value) {
  return value != nullptr && value->is_number() &&
         std::trunc(value->get<double>()) == value->get<double>();
}

std::string describe_value(const Json& value) {
  if (value.is_object()) return "an object";
  if (value.is_array()) return "an array";
  return value.is_string() ? quote_for_error(value.get_ref<const std::string&>())
                           : print_json(value);
}

}  // namespace

Field::Field(const Json* value, std::string name)
    : value_(value != nullptr && value->is_null() ? nullptr : value), name_(std::move(name)) {}

bool Field::is_bool() const { return value_ != nullptr && value_->is_boolean(); }
bool Field::is_string() const { return value_ != nullptr && value_->is_string(); }
bool Field::is_array() const { return value_ != nullptr && value_->is_array(); }
bool Field::is_object() const { return value_ != nullptr && value_->is_object(); }

bool Field::is_one_of(std::string_view json_array) const {
  const Json options = parse_body(json_array);
  return value_ != nullptr && std::find(options.begin(), options.end(), *value_) != options.end();
}

bool Field::as_bool() const {
  if (!is_bool()) refuse("true or false");
  return value_->get<bool>();
}

int Field::as_int() const {
  if (!is_whole_number(value_)) refuse("an integer");
  // A double holds every int exactly, and no larger integer rounds into their range.
  const auto number = value_->get<double>();
  if (number < std::numeric_limits<int>::min() || number > std::numeric_limits<int>::max()) {
    refuse("an integer in the 32-bit range");
  }
  return static_cast<int>(number);
}

std::uint64_t Field::as_bits() const {
  if (!is_whole_number(value_)) refuse("an integer");
  if (value_->is_number_unsigned()) return value_->get<std::uint64_t>();
  if (value_->is_number_float() && std::abs(value_->get<double>()) > 0x1p53) {
    refuse("an integer in the 64-bit range");
  }
  return static_cast<std::uint64_t>(value_->get<std::int64_t>());
}

float Field::as_float() const {
  if (value_ == nullptr || !value_->is_number()) refuse("a number");
  const auto number = value_->get<double>();
  if (std::abs(number) > std::numeric_limits<float>::max()) refuse("in the range of a float");
  return static_cast<float>(number);
}

const std::string& Field::as_string() const {
  if (!is_string()) refuse("a string");
  return value_->get_ref<const std::string&>();
}

std::vector<int> Field::as_ints() const {
  std::vector<int> values(size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = at(i).as_int();
  return values;
}

std::size_t Field::size() const {
  if (!is_array()) refuse("an array");
  return value_->size();
}

Field Field::at(std::size_t index) const {
  return {index < size() ? &(*value_)[index] : nullptr, fmt::format("{}[{}]", name_, index)};
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  if (!is_object()) refuse("a JSON object");
  std::vector<std::pair<std::string, Field>> members;
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) {
    if (!value.is_null()) members.emplace_back(key, member(key, &value));
  }
  return members;
}

Field Field::operator[](const std::string& key) const {
  if (!is_object()) refuse("a JSON object");
  const auto found = value_->find(key);
  return member(key, found == value_->end() ? nullptr : &*found);
}

Field Field::member(const std::string& key, const Json* value) const {
  return {value, name_.empty() ? key : name_ + "." + key};
}

void Field::refuse(std::string_view expected) const {
  const std::string_view name = name_.empty() ? std::string_view("a request") : name_;
  if (value_ == nullptr) {
    fail(ErrorKind::invalid_argument, "{} must be {}, but is missing or null", name, expected);
  }
  fail(ErrorKind::invalid_argument, "{} must be {}, not {}", name, expected,
       describe_value(*value_));
}

Field ObjectReader::take(const std::string& key) {
  taken_.insert(key);
  return object_[key];
}

std::vector<std::string> ObjectReader::untaken_keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, field] : object_.members()) {
    if (!taken_.contains(key)) keys.push_back(key);
  }
  return keys;
}

}  // namespace paceline::openai
