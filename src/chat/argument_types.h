#pragma once

#include <string>

#include "support/json_file.h"

// In raw text, 5 and "5" look alike. These ask a tool's schema which was meant.

namespace paceline::chat {

bool is_always_string(const Json& parameters, const std::string& key);

/// Whether the argument `key` may have this value. It checks the keywords that tell the
/// alternatives of a union apart, and passes over the rest.
bool may_have_value(const Json& parameters, const std::string& key, const Json& value);

}  // namespace paceline::chat
