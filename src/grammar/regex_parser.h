#pragma once

#include <string_view>
#include <vector>

#include "grammar/automaton.h"

namespace paceline::grammar {

inline constexpr std::size_t kMaxRegexBytes = 16'384;
inline constexpr int kMaxRegexDepth = 64;

using Characters = std::vector<SymbolRange>;

/// A regex, or a part of one.
struct Term {
  enum class Kind {
    characters,
    sequence,
    choice,
    repeat,
    // Assertions, which read nothing.
    begin,
    end,
    boundary,
    not_boundary,
    ahead,
    not_ahead,
  };
  Kind kind = Kind::sequence;
  Characters characters;
  std::vector<Term> parts;
  int least = 0;
  int most = 0;
};

/// What \w matches.
Characters word_characters();

/// Throws an Error that names what it cannot read, and where.
Term parse_regex(std::string_view source, Effort& effort);

}  // namespace paceline::grammar
