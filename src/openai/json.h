#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "support/json_text.h"

namespace paceline::openai {

/// Keeps the order of keys, which reaches the prompt through chat templates.
using Json = nlohmann::ordered_json;

inline constexpr std::size_t kMaxRequestBytes = std::size_t{16} << 20;

/// Parses strict JSON in strict UTF-8, of bounded depth. Throws Error with the cause. Half a
/// surrogate pair, which a client leaves when it cuts a text, becomes U+FFFD.
Json parse_body(std::string_view text);

using paceline::print_json;

}  // namespace paceline::openai
