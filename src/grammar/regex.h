#pragma once

#include <string_view>

#include "grammar/automaton.h"

namespace paceline::grammar {

enum class Match {
  whole,
  anywhere,  ///< As JSON Schema's `pattern` does.
};

/// The texts that an ECMAScript expression matches. Throws an Error that names what it cannot read.
Dfa compile_regex(std::string_view source, Match match, Effort& effort);

}  // namespace paceline::grammar
