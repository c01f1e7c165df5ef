#pragma once

#include <string_view>

#include "grammar/automaton.h"

namespace paceline::grammar {

/// Adds the JSON that is valid under a schema, after `from`, and returns the state after it. It is
/// on one line, with at most one space after each comma and colon, and keys in the schema's order.
int add_json(Nfa& nfa, int from, std::string_view schema, Effort& effort);

}  // namespace paceline::grammar
