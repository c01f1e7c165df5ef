#include "text/jinja/access.h"

#include <algorithm>

#include "support/unicode.h"
#include "text/jinja/builtins.h"
#include "text/jinja/context.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace paceline::jinja {
namespace {

Value missing(const Value& value, const Value& key) {
  if (key.is_whole()) {
    return Value::undefined(fmt::format("{} has no item {}", value.type_name(), key.as_integer()));
  }
  return Value::undefined(
      fmt::format("{} has no attribute {}", value.type_name(),
                  key.is_string() ? quote_for_error(key.as_string()) : key.type_name()));
}

std::optional<Value> find_attribute(const Value& value, std::string_view name) {
  if (!value.is_object()) return find_method(value, name);
  Value found = value.as_object().attribute(name);
  return found.is_undefined() ? std::nullopt : std::optional(std::move(found));
}

std::optional<Value> find_item(const Value& value, const Value& key, Context& context) {
  if (value.is_dict()) {
    const Value* found = find_entry(value.as_entries(), key, context);
    return found == nullptr ? std::nullopt : std::optional(*found);
  }
  if (!key.is_whole() || !(value.has_items() || value.is_string())) return std::nullopt;
  const std::int64_t length = length_of(value);
  const std::int64_t index = key.as_integer() + (key.as_integer() < 0 ? length : 0);
  if (index < 0 || index >= length) return std::nullopt;
  if (value.has_items()) return value.as_items()[index];
  context.spend_on(value);
  return Value::string(slice_characters(value.as_text(), index, index + 1));
}

}  // namespace

Value get_attribute(const Value& value, const Value& name, Context& context) {
  value.require_defined();
  if (auto found = find_attribute(value, name.as_string())) return std::move(*found);
  if (auto found = find_item(value, name, context)) return std::move(*found);
  return missing(value, name);
}

Value get_item(const Value& value, const Value& key, Context& context) {
  value.require_defined();
  if (auto found = find_item(value, key, context)) return std::move(*found);
  if (!key.is_string()) return missing(value, key);
  if (auto found = find_attribute(value, key.as_string())) return std::move(*found);
  return missing(value, key);
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step,
                Context& context) {
  if (!value.is_string() && !value.has_items()) value.refuse("a string or a list to slice");
  const std::int64_t length = length_of(value);
  const std::int64_t stride =
      step.is_none() ? 1 : std::clamp(step.as_integer(), -length - 1, length + 1);
  if (stride == 0) reject("a slice's step cannot be zero");
  const std::int64_t low = stride > 0 ? 0 : -1;
  const std::int64_t high = length + low;
  const auto resolve = [&](const Value& bound, std::int64_t fallback) {
    if (bound.is_none()) return fallback;
    return std::clamp(bound.as_integer() + (bound.as_integer() < 0 ? length : 0), low, high);
  };
  const std::int64_t first = resolve(start, stride > 0 ? low : high);
  const std::int64_t last = resolve(stop, stride > 0 ? high : low);
  if (value.is_string() && stride == 1) {
    context.spend_on(value);
    return Value::string(slice_characters(value.as_text(), first, std::max(first, last)));
  }
  const Items characters = value.is_string() ? iterate(value, context) : Items();
  const Items& source = value.is_string() ? characters : value.as_items();
  Items picked;
  for (std::int64_t i = first; stride > 0 ? i < last : i > last; i += stride) {
    picked.push_back(source[i]);
  }
  context.spend(picked.size());
  return value.is_string() ? join(MarkedText(), picked) : Value::list(picked, value.kind());
}

Items iterate(const Value& value, Context& context) {
  const auto length = static_cast<std::size_t>(length_of(value));
  require_item_count(length);
  context.spend(length);
  if (value.has_items()) return value.as_items();
  Items items;
  if (value.is_dict()) {
    for (const auto& entry : value.as_entries()) items.push_back(entry.first);
  } else if (value.is_string()) {
    const MarkedText& text = value.as_text();
    for (std::size_t at = 0; at < text.size();) {
      const std::size_t end = at + character_at(text.str(), at).size;
      items.push_back(Value::string(text.slice(at, end)));
      at = end;
    }
  }
  return items;
}

Items pairs_of(const Entries& entries) {
  Items pairs;
  for (const auto& [key, value] : entries) {
    pairs.push_back(Value::list({key, value}, Value::Kind::tuple));
  }
  return pairs;
}

std::int64_t length_of(const Value& value) {
  if (value.is_undefined()) return 0;
  if (value.is_string()) return static_cast<std::int64_t>(count_characters(value.as_string()));
  if (value.is_dict()) return std::ssize(value.as_entries());
  if (!value.has_items()) value.refuse("a string, a list or a dict");
  return std::ssize(value.as_items());
}

}  // namespace paceline::jinja
