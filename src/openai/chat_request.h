#pragma once

#include "chat/conversation.h"
#include "openai/field.h"

namespace paceline::openai {

/// Reads the `messages` and the tools of a Chat Completions body.
chat::Conversation read_chat_conversation(ObjectReader& body);

}  // namespace paceline::openai
