#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "grammar/automaton.h"

namespace paceline::grammar {

/// Holds any double, and any 64-bit integer, exactly.
using Number = long double;

/// A `multipleOf`, as the decimal `digits` × 10^`exponent`, since 0.01 is no double.
struct Step {
  static constexpr double kLeast = 1e-15;
  static constexpr double kMost = 1e15;

  static Step of(double value);
  Number value() const;
  auto operator<=>(const Step&) const = default;  // NOLINT(modernize-use-nullptr)

  std::int64_t digits = 1;  ///< Not a multiple of ten.
  int exponent = 0;
};

struct NumberRange {
  static constexpr Number kInfinity = std::numeric_limits<Number>::infinity();

  /// Both are included. A schema's exclusive bound becomes the next Number within it.
  Number least = -kInfinity;
  Number most = kInfinity;
  bool integers = true;
  bool fractions = true;
  std::vector<Step> steps;

  bool holds(Number value) const;
  auto operator<=>(const NumberRange&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// JSON numbers that are in the range, even once they are rounded to a double. Their digits are
/// limited, so that a model cannot repeat one for ever. Only a range of all numbers has exponents.
Dfa numbers_in(const NumberRange& range, Effort& effort);

}  // namespace paceline::grammar
