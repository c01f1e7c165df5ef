#pragma once

#include <optional>
#include <string>

#include "text/jinja/value.h"

namespace paceline::jinja {

/// Python's str(). An undefined value prints as nothing.
void print(const Value& value, TextBuilder& out);
MarkedText to_text(const Value& value);
MarkedText to_repr(const Value& value);
/// Leaves markup as it is.
MarkedText escape_html(const Value& value);

/// The options of Python's json.dumps().
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<MarkedText> indent;
  MarkedText item_separator{", "};
  MarkedText key_separator{": "};
};
MarkedText to_json(const Value& value, const JsonStyle& style, Context& context);

}  // namespace paceline::jinja
