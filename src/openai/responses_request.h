#pragma once

#include "openai/field.h"
#include "openai/json.h"

// A body of the Responses API asks for what a chat body can, in other words.

namespace paceline::openai {

/// Throws Error, in the Responses API's own names, for a wrong field or one that needs stored
/// state. Fields that chat has too, Paceline's own among them, are carried over unread.
Json to_chat_body(const Field& body);

/// The members that a response object copies from its request.
Json repeated_settings(const Field& body);

}  // namespace paceline::openai
