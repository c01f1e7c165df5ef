#pragma once

#include <vector>

#include "chat/conversation.h"
#include "chat/dialect.h"
#include "paceline/request.h"

namespace paceline::chat {

/// Who writes past calls and their results into the prompt.
struct HistoryPlan {
  bool spells_calls = false;    ///< We do, into the assistant's text.
  bool spells_results = false;  ///< We do, as the user's text.
};

/// Reshapes the turns, of which there must be some, as far as the template needs, and no further,
/// and makes messages of them.
std::vector<Message> write_history(std::vector<Turn> turns, const Dialect& dialect,
                                   const HistoryPlan& plan);

}  // namespace paceline::chat
