#pragma once

#include <cstdint>
#include <string_view>

#include "text/jinja/value.h"

namespace paceline::jinja {

/// `value.name`: a method before an item. Undefined if there is neither.
Value get_attribute(const Value& value, const Value& name, Context& context);
/// `value[key]`: an item before a method. Undefined if there is neither.
Value get_item(const Value& value, const Value& key, Context& context);
/// `value[start:stop:step]`, where any of the three may be none.
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step,
                Context& context);

/// What a `for` loop visits: items, keys or characters.
Items iterate(const Value& value, Context& context);
/// A dict's entries as tuples.
Items pairs_of(const Entries& entries);
std::int64_t length_of(const Value& value);

}  // namespace paceline::jinja
