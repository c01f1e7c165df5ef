#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace paceline::openai {

/// Keeps the order of keys, which reaches the prompt through chat templates.
using Json = nlohmann::ordered_json;

inline constexpr std::size_t kMaxRequestBytes = std::size_t{16} << 20;

/// Parses strict JSON in strict UTF-8, of bounded depth. Throws Error with the cause.
Json parse_body(std::string_view text);

/// One line, whose numbers read back to the same bits. Ill-formed UTF-8 becomes U+FFFD.
std::string print_json(const Json& value);

}  // namespace paceline::openai
