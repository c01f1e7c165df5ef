#pragma once

#include "backend/cpu/generic/prelude.h"

// The Walsh-Hadamard transform spreads each float of a run over all the others, so that one outlier
// does not set the scale for the rest. Dot products grow by a factor of the run's length, and are
// otherwise kept. It is its own inverse, but for that factor.

namespace paceline::cpu {

/// The run for `count` floats: the greatest power of two that divides it.
constexpr int spread_growth(int count) { return count & -count; }

template <class F, int kRun>
[[gnu::always_inline]] inline void spread_run(float* values) {
  constexpr int kVectors = kRun / kLanes;
  constexpr int kLevels = std::countr_zero(0U + kVectors);
  static constexpr float kSigns[4][kLanes] = {
      {1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1},
      {1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1},
      {1, 1, 1, 1, -1, -1, -1, -1, 1, 1, 1, 1, -1, -1, -1, -1},
      {1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1, -1}};
  F x[kVectors];
  PACELINE_UNROLL
  for (int v = 0; v < kVectors; ++v) x[v] = F::load(values + v * kLanes);
  PACELINE_UNROLL
  for (int level = 0; level < 4; ++level) {
    PACELINE_UNROLL
    for (F& vector : x)
      vector = fma(vector, F::load(kSigns[level]), swap_lanes(vector, 1 << level));
  }
  PACELINE_UNROLL
  for (int level = 0; level < kLevels; ++level) {
    PACELINE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int partner = v ^ 1 << level;
      if (partner < v) continue;
      const F both = x[v] + x[partner];
      x[partner] = x[v] - x[partner];
      x[v] = both;
    }
  }
  PACELINE_UNROLL
  for (int v = 0; v < kVectors; ++v) x[v].store(values + v * kLanes);
}

/// Transforms whole blocks, up to kMaxHeadSize floats, in runs of spread_growth(count).
template <class F, int kRun = kInputBlock>
void spread_outliers(float* values, int count) {
  if constexpr (2 * kRun <= kMaxHeadSize) {
    if (spread_growth(count) > kRun) return spread_outliers<F, 2 * kRun>(values, count);
  }
  for (int i = 0; i < count; i += kRun) spread_run<F, kRun>(values + i);
}

}  // namespace paceline::cpu
