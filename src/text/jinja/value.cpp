#include "text/jinja/value.h"

#include <algorithm>
#include <array>
#include <bit>

namespace paceline::jinja {

Value::Value(Kind kind, std::shared_ptr<void> contents, int depth)
    : kind_(kind), depth_(depth), contents_(std::move(contents)) {
  if (depth > kMaxValueDepth) reject("a value is nested more than {} levels deep", kMaxValueDepth);
}

Value Value::undefined(std::string why) {
  return {Kind::undefined, std::make_shared<std::string>(std::move(why)), 0};
}

Value Value::none() { return {Kind::none, nullptr, 0}; }

Value Value::boolean(bool value) {
  Value result = integer(value ? 1 : 0);
  result.kind_ = Kind::boolean;
  return result;
}

Value Value::integer(std::int64_t value) {
  Value result;
  result.kind_ = Kind::integer;
  result.bits_ = value;
  return result;
}

Value Value::real(double value) {
  Value result = integer(std::bit_cast<std::int64_t>(value));
  result.kind_ = Kind::real;
  return result;
}

Value Value::string(MarkedText text) {
  require_text_size(text.size());
  return {Kind::string, std::make_shared<MarkedText>(std::move(text)), 0};
}

Value Value::string(std::string_view text) { return string(MarkedText(std::string(text))); }

Value Value::markup(MarkedText text) {
  Value result = string(std::move(text));
  result.is_markup_ = true;
  return result;
}

Value Value::list(Items items, Kind kind) {
  require_item_count(items.size());
  int depth = 0;
  for (const Value& item : items) depth = std::max(depth, item.depth_);
  return {kind, std::make_shared<Items>(std::move(items)), depth + 1};
}

Value Value::dict(Entries entries) {
  int depth = 0;
  for (const auto& [key, value] : entries) depth = std::max({depth, key.depth_, value.depth_});
  return {Kind::dict, std::make_shared<Entries>(std::move(entries)), depth + 1};
}

Value Value::object(std::shared_ptr<Object> object, int depth) {
  return {Kind::object, std::move(object), depth + 1};
}

std::string_view Value::type_name() const {
  constexpr std::array<std::string_view, 10> kNames = {
      "an undefined value", "none",   "a boolean", "an integer",  "a float",
      "a string",           "a list", "a tuple",   "a generator", "a dict"};
  return is_object() ? as_object().type_name() : kNames[static_cast<std::size_t>(kind_)];
}

bool Value::truthy() const {
  if (is_number()) return as_real() != 0;
  if (is_string()) return !as_text().empty();
  if (is_dict()) return !as_entries().empty();
  if (kind_ == Kind::list || kind_ == Kind::tuple) return !as_items().empty();
  return is_given();
}

std::int64_t Value::as_integer() const {
  if (!is_whole()) refuse("an integer");
  return bits_;
}

double Value::as_real() const {
  if (!is_number()) refuse("a number");
  return is_whole() ? static_cast<double>(bits_) : std::bit_cast<double>(bits_);
}

const MarkedText& Value::as_text() const {
  if (!is_string()) refuse("a string");
  return *static_cast<const MarkedText*>(contents_.get());
}

const Items& Value::as_items() const {
  if (!has_items()) refuse("a list");
  return *static_cast<const Items*>(contents_.get());
}

const Entries& Value::as_entries() const {
  if (!is_dict()) refuse("a dict");
  return *static_cast<const Entries*>(contents_.get());
}

Object& Value::as_object() const {
  if (!is_object()) refuse("a function or a namespace");
  return *static_cast<Object*>(contents_.get());
}

void Value::require_defined() const {
  if (is_undefined()) refuse("a value");
}

void Value::refuse(std::string_view expected) const {
  if (is_undefined() && contents_) reject("{}", *static_cast<const std::string*>(contents_.get()));
  reject("expected {}, got {}", expected, type_name());
}

void Object::assign(std::string_view name, const Value& /*value*/) {
  reject("cannot set `{}` on {}, only on a namespace", name, type_name());
}

Value Object::call(const Arguments& /*arguments*/, Context& /*context*/) {
  reject("cannot call {}", type_name());
}

void require_text_size(std::size_t bytes) {
  if (bytes > kMaxTextBytes) reject("a text passes the limit of {} MiB", kMaxTextBytes >> 20);
}

void require_item_count(std::size_t count) {
  if (count > kMaxItems) reject("a list passes the limit of {} items", kMaxItems);
}

void TextBuilder::add(std::string_view text, bool from_user) {
  require_text_size(text_.size() + text.size());
  text_.append(text, from_user);
}

void TextBuilder::add(const MarkedText& text, std::size_t begin, std::size_t end) {
  require_text_size(text_.size() + end - begin);
  text_.append(text, begin, end);
}

void TextBuilder::repeat(const MarkedText& text, std::int64_t count) {
  if (text.empty() || count <= 0) return;
  require_text_size(std::min<std::size_t>(count, kMaxTextBytes + 1) * text.size());
  for (std::int64_t i = 0; i < count; ++i) add(text);
}

}  // namespace paceline::jinja
