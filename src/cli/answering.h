#pragma once

#include "chat/reply.h"
#include "cli/console.h"
#include "paceline/engine.h"

namespace paceline::cli {

struct Answer {
  chat::Reply reply;
  FinishDetail finish;
};

/// Prints an answer as it comes, and then its speed. Ctrl-C ends it early. A terminal gets the
/// reasoning dimmed; anything else gets the model's text as it is.
Answer stream_answer(Engine& engine, const Request& request, const chat::ReplyRules& rules,
                     Console& console);

}  // namespace paceline::cli
