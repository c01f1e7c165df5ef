#pragma once

#include "backend/cpu/generic/panel_formats.h"

namespace paceline::cpu {

template <class Format, int kRows>
[[gnu::always_inline]] inline void add_terms_to_rows(const LowRankJob& job, int first) {
  using F = typename Format::Floats;
  F sums[kRows];
  PACELINE_UNROLL
  for (int row = 0; row < kRows; ++row) sums[row] = F::load(job.start);
  const std::size_t stride = job.input_stride;
  const float* const inputs = job.inputs + first * stride;
  for (int term = 0; term < job.terms; ++term) {
    const F weights = Format::load(job.weights + term * kVectorBytes<Format>);
    PACELINE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      sums[row] = fma(weights, F::splat(inputs[row * stride + term]), sums[row]);
    }
  }
  PACELINE_UNROLL
  for (int row = 0; row < kRows; ++row) sums[row].store(job.sums[first + row] + job.column);
}

/// A row's terms are added from first to last, however many rows go together.
template <class Format>
void add_terms(const LowRankJob& job) {
  constexpr int kRows = Format::Floats::kRegisterRows;
  int row = 0;
  for (; row + kRows <= job.rows; row += kRows) add_terms_to_rows<Format, kRows>(job, row);
  for (; row < job.rows; ++row) add_terms_to_rows<Format, 1>(job, row);
}

}  // namespace paceline::cpu
