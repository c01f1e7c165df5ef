#pragma once

#include <span>
#include <string>
#include <vector>

#include "grammar/automaton.h"

// Sets of texts, as automata without calls.
namespace paceline::grammar {

/// The characters that `ranges`, in any order, leave out.
std::vector<SymbolRange> other_characters(std::vector<SymbolRange> ranges);

Dfa one_of_texts(std::span<const std::string> texts, Effort& effort);
/// Lengths count characters.
Dfa texts_of_length(int least, int most, Effort& effort);
/// Those whose length leaves `remainder` when it is divided by `period`.
Dfa texts_of_period(int remainder, int period, Effort& effort);
Dfa followed_by(const Dfa& language, std::u32string_view ending, Effort& effort);
Dfa intersection(const Dfa& a, const Dfa& b, Effort& effort);
Dfa complement(const Dfa& language, Effort& effort);
bool contains(const Dfa& language, std::string_view text);

}  // namespace paceline::grammar
