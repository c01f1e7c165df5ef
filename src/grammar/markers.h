#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/automaton.h"
#include "grammar/token_index.h"

// Text that runs until a marker, such as </think>, appears in it.
namespace paceline::grammar {

using Symbols = std::u32string;

/// The characters of UTF-8 text.
Symbols characters_of(std::string_view text);
/// The same, but a special token that is spelled in the text is that token.
Symbols symbols_of(std::string_view text, const TokenIndex& tokens);

struct FreeText {
  int end;                         ///< After text in which no marker has appeared.
  std::vector<int> after_markers;  ///< After text that ends with each marker, and has no other.
};

/// Adds any output at all, short of EOS. It ends at the first of `markers`, which are not empty.
FreeText add_free_text(Nfa& nfa, int from, std::span<const Symbols> markers,
                       const TokenIndex& tokens, Effort& effort);

/// The texts that do not contain the marker; and those that end at its first appearance.
Dfa texts_without(const Symbols& marker, Effort& effort);
Dfa texts_up_to(const Symbols& marker, Effort& effort);

}  // namespace paceline::grammar
