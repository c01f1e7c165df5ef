#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "grammar/automaton.h"

namespace paceline::grammar {

/// The usual forms of one of JSON Schema's formats.
struct StringFormat {
  std::string regex;  ///< For the whole string.
  int max_length = kUnbounded;
};

/// Nothing if the format is not known, and so is only an annotation.
std::optional<StringFormat> find_format(std::string_view name);

}  // namespace paceline::grammar
