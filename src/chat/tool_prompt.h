#pragma once

#include "chat/conversation.h"
#include "chat/dialect.h"
#include "paceline/request.h"

namespace paceline::chat {

/// Puts the tools where the template looks for them: among its variables, or on the system turn.
void hand_tools_to_template(Conversation& conversation, const Dialect& dialect, Chat& chat);

/// For a template that has no words for tools: ours go into the system turn.
void describe_tools(Conversation& conversation);

}  // namespace paceline::chat
