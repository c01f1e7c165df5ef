#pragma once

#include "backend/cpu/generic/vector_math.h"

namespace paceline::cpu {

template <class F>
void scale_row(const ScaleJob& job) {
  const auto input_at = [&](int i) {
    const F x = F::load(job.input + i);
    return job.width - i < kLanes ? keep_first(job.width - i, x, F::splat(0)) : x;
  };
  float factor = job.factor;
  if (job.norm != nullptr) {
    F squares = F::splat(0);
    for (int i = 0; i < job.width; i += kLanes) squares = fma(input_at(i), input_at(i), squares);
    factor /= std::sqrt(sum(squares) / static_cast<float>(job.width) + job.norm_epsilon);
  }
  for (int i = 0; i < job.width; i += kLanes) {
    F x = input_at(i) * F::splat(factor);
    if (job.norm != nullptr) x = x * F::load(job.norm + i);
    (job.accumulate ? F::load(job.output + i) + x : x).store(job.output + i);
  }
}

}  // namespace paceline::cpu
