#pragma once

#include <limits>
#include <span>
#include <string>
#include <vector>

#include "grammar/automaton.h"

// Sets of texts, as automata without calls.
namespace paceline::grammar {

inline constexpr int kUnbounded = std::numeric_limits<int>::max();

/// The characters that `ranges`, in any order, leave out.
std::vector<SymbolRange> other_characters(std::vector<SymbolRange> ranges);

Dfa one_of_texts(std::span<const std::string> texts, Effort& effort);
/// Lengths count characters.
Dfa texts_of_length(int least, int most, Effort& effort);
Dfa intersection(const Dfa& a, const Dfa& b, Effort& effort);
Dfa complement(const Dfa& language, Effort& effort);
bool contains(const Dfa& language, std::string_view text);

}  // namespace paceline::grammar
