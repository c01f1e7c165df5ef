#pragma once

#include "text/jinja/value.h"

namespace paceline::jinja {

/// `format % values`, where `values` is a tuple, a dict or one value.
Value format_percent(const MarkedText& format, const Value& values);
/// `format.format(arguments)`.
Value format_braces(const MarkedText& format, const Arguments& arguments);

}  // namespace paceline::jinja
