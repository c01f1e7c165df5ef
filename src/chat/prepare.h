#pragma once

#include <string>
#include <string_view>

#include "chat/conversation.h"
#include "chat/dialect.h"
#include "chat/reply.h"
#include "paceline/request.h"

namespace paceline::chat {

/// Fits a conversation to one model. Writes its turns and tools into `chat`, which brings the other
/// settings; has `params` hold the reply to its form; and returns how to read that reply.
ReplyRules prepare(Conversation conversation, const Dialect& dialect, Chat& chat,
                   SamplingParams& params);

/// The same for a chat that has only its messages.
ReplyRules prepare(const Dialect& dialect, Chat& chat, SamplingParams& params);

/// Tells a budget for thinking the model's markers, and whether a prefill has left the thinking
/// open.
void mark_thinking(std::string_view prefill, const Dialect& dialect, SamplingParams& params);

}  // namespace paceline::chat
