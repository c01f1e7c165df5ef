#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace paceline::grammar {

/// A regex for the whole of a string in one of JSON Schema's formats, if the format is known.
std::optional<std::string> regex_of_format(std::string_view format);

/// Whether the format says only how to show or store a value, as `password` and `double` do.
bool is_annotating_format(std::string_view format);

}  // namespace paceline::grammar
