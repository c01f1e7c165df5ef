#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace paceline {

/// One line, whose numbers read back to the same bits. Ill-formed UTF-8 becomes U+FFFD.
std::string print_json(const nlohmann::ordered_json& value);

}  // namespace paceline
