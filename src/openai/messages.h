#pragma once

#include <vector>

#include "openai/field.h"
#include "paceline/request.h"

namespace paceline::openai {

/// Reads a chat request's `messages`. The engine checks the roles.
std::vector<Message> read_messages(const Field& messages);

/// Reads `{"type": "content", "content": ...}`.
std::string read_prediction(const Field& prediction);

}  // namespace paceline::openai
