#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace paceline {

/// RFC 4648's, with padding.
std::string to_base64(std::string_view bytes);
/// None if the text has any other character than its digits, and padding at the end.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace paceline
