#pragma once

#include "chat/conversation.h"
#include "openai/field.h"
#include "openai/request.h"

// What Anthropic's Messages API says in words of its own. Each throws Error, naming the field.

namespace paceline::openai {

chat::Conversation read_anthropic_conversation(ObjectReader& body);

/// Its stop sequences and format, and whether its last message is to be continued.
void read_anthropic_options(ObjectReader& body, ParsedRequest& parsed);

}  // namespace paceline::openai
