#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace paceline::jinja {

/// Keeps `line` at the line being read, for the message of any Error.
Body parse(std::string_view source, int& line);

}  // namespace paceline::jinja
