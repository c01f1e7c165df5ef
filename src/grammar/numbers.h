#pragma once

#include <limits>

#include "grammar/automaton.h"

namespace paceline::grammar {

/// Holds any double, and any 64-bit integer, exactly.
using Number = long double;

struct NumberRange {
  static constexpr Number kInfinity = std::numeric_limits<Number>::infinity();

  /// Both are included. A schema's exclusive bound becomes the next Number within it.
  Number least = -kInfinity;
  Number most = kInfinity;
  bool whole = false;
  int multiple_of = 1;  ///< Only of whole numbers.

  bool holds(Number value) const;
};

/// JSON numbers that are in the range, even once they are rounded to a double. Only an unbounded
/// range that is not whole has exponents.
Dfa numbers_in(const NumberRange& range, Effort& effort);

}  // namespace paceline::grammar
