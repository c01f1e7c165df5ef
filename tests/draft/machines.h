#pragma once

#include <algorithm>
#include <cmath>
#include <ostream>

#include "base/numbers.h"
#include "draft/cost_model.h"

namespace paceline {

/// How long passes take on a simulated machine.
struct Machine {
  const char* name;
  double (*row_seconds)(int rows);
  ExpertReads experts;

  double seconds(const PassSize& size) const {
    return row_seconds(size.rows) + 5e-7 * static_cast<double>(size.attended);
  }
};

inline void PrintTo(const Machine& machine, std::ostream* out) { *out << machine.name; }

/// The first rows hide behind the reading of the weights.
inline constexpr Machine kVectorMachine = {
    "vectors", [](int rows) { return std::max(0.04 + 2e-4 * rows, 0.004 * rows); }};

/// Each row is dear until a matrix unit takes over, which then charges by the tile.
inline constexpr Machine kTileMachine = {
    "tiles",
    [](int rows) { return rows < 12 ? 0.036 + 0.004 * rows : 0.05 + 0.03 * divide_up(rows, 16); }};

/// A row reads a quarter of the experts, which are most of the model.
inline constexpr Machine kExpertMachine = {
    "experts",
    [](int rows) { return 0.012 + 0.11 * (1 - std::pow(0.75, rows)) + 0.001 * rows; },
    {.chosen = 0.25, .passes = 2.8}};

}  // namespace paceline
