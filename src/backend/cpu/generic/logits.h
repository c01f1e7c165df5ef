#pragma once

#include "backend/cpu/generic/vector_math.h"

// The sampler's passes over a whole vocabulary.

namespace paceline::cpu {

template <class F>
inline F load_logits(const float* logits, int left) {
  const F x = F::load(logits);
  return left < kLanes ? keep_first(left, x, F::splat(-kInfinity)) : x;
}

template <class F>
void chunk_maxima(std::span<const float> logits, float* maxima) {
  const int count = static_cast<int>(logits.size());
  const F lowest = F::splat(std::numeric_limits<float>::lowest());
  for (int first = 0; first < count; first += kLogitChunk) {
    F greatest = F::splat(-kInfinity);
    F poison = F::splat(0);  // Zero times anything but NaN or infinity is zero.
    for (int i = first; i < std::min(count, first + kLogitChunk); i += kLanes) {
      const F x = load_logits<F>(logits.data() + i, count - i);
      greatest = max(greatest, x);
      poison = poison + max(lowest, x) * F::splat(0);
    }
    *maxima++ = largest(greatest) + sum(poison);
  }
}

template <class F>
double total_mass(std::span<const float> logits, float greatest, float sharpness) {
  const int count = static_cast<int>(logits.size());
  const F factor = F::splat(sharpness * std::numbers::log2e_v<float>);
  double total = 0;
  for (int first = 0; first < count; first += kLogitChunk) {
    F mass = F::splat(0);
    for (int i = first; i < std::min(count, first + kLogitChunk); i += kLanes) {
      const F x = load_logits<F>(logits.data() + i, count - i);
      mass = mass + power_of_two((x - F::splat(greatest)) * factor);
    }
    total += sum(mass);
  }
  return total;
}

}  // namespace paceline::cpu
