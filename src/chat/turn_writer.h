#pragma once

#include "chat/conversation.h"
#include "chat/dialect.h"
#include "paceline/request.h"

namespace paceline::chat {

/// Whether past reasoning goes into a message's text, since the template has no field for it.
bool inlines_reasoning(const Dialect& dialect);

/// A turn in the shape that templates expect. With `spells_calls`, its calls go into its text, as
/// the model would have written them.
Message write_turn(Turn turn, const Dialect& dialect, bool spells_calls);

}  // namespace paceline::chat
