#pragma once

#include <vector>

#include "openai/field.h"
#include "paceline/request.h"

namespace paceline::openai {

/// Reads a chat request's `messages`. The engine checks the roles.
std::vector<Message> read_messages(const Field& messages);

}  // namespace paceline::openai
