#pragma once

#include <optional>
#include <span>

#include "chat/conversation.h"
#include "chat/formats.h"
#include "chat/reply_parser.h"
#include "paceline/request.h"

namespace paceline::chat {

/// What a reply may be: thinking, and then free text with calls in it, or calls, or an answer.
struct ReplyPlan {
  Thinking thinking = Thinking::never;
  const ThinkingFormat& thinking_format;
  std::span<const Tool> tools;
  const CallFormat& call_format;
  bool must_call = false;
  bool parallel_calls = true;
  std::optional<Constraint> answer;  ///< The form of a reply that makes no call. Unset is free.
  std::string_view prefill;          ///< Comes first, as it is.
};

/// The structural tag that allows just those replies.
Constraint reply_grammar(const ReplyPlan& plan);

}  // namespace paceline::chat
