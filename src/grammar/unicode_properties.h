#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "grammar/automaton.h"

namespace paceline::grammar {

/// What \p{name} matches, for a category, a script or a binary property; nothing if it is unknown.
std::optional<std::vector<SymbolRange>> characters_with_property(std::string_view name,
                                                                 Effort& effort);

}  // namespace paceline::grammar
