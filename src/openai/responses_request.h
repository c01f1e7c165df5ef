#pragma once

#include "chat/conversation.h"
#include "openai/field.h"
#include "openai/request.h"

// What the Responses API says in words of its own. Each throws Error, naming the field.

namespace paceline::openai {

chat::Conversation read_responses_conversation(ObjectReader& body);

/// Its limit, format and logprobs, and the members that a response repeats from its request.
void read_responses_options(ObjectReader& body, ParsedRequest& parsed);

}  // namespace paceline::openai
