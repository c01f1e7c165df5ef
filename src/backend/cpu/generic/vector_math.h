#pragma once

#include "backend/cpu/generic/prelude.h"

namespace paceline::cpu {

/// Adding this to a float of magnitude below 2^22 rounds it to an integer, ties to even, and leaves
/// that integer in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

/// 2^x, within 2e-7 of itself. It is exactly 1 at 0, and 0 from -127 down.
template <class F>
inline F power_of_two(F x) {
  using I = typename F::Int;
  x = min(F::splat(128), max(F::splat(-127), x));
  const F rounded = x + F::splat(kRounder);
  const F fraction = x - (rounded - F::splat(kRounder));

  // The Taylor series: ln(2)^n / n!.
  F series = F::splat(1.54035304e-4F);
  series = fma(series, fraction, F::splat(1.33335581e-3F));
  series = fma(series, fraction, F::splat(9.61812911e-3F));
  series = fma(series, fraction, F::splat(5.55041087e-2F));
  series = fma(series, fraction, F::splat(2.40226507e-1F));
  series = fma(series, fraction, F::splat(6.93147181e-1F));
  series = fma(series, fraction, F::splat(1));
  return series * as_floats((as_bits(rounded) + I::splat(127)) << 23);
}

template <class F>
inline F silu(F x) {
  return x / (F::splat(1) + power_of_two(x * F::splat(-std::numbers::log2e_v<float>)));
}

/// The tanh approximation. Since 1 + tanh(u) is twice the sigmoid of 2u, it has silu's form.
template <class F>
inline F gelu(F x) {
  constexpr double kSlope =
      -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * std::numbers::log2e;
  const F exponent = x * fma(x * x, F::splat(static_cast<float>(0.044715 * kSlope)),
                             F::splat(static_cast<float>(kSlope)));
  return x / (F::splat(1) + power_of_two(exponent));
}

/// The greatest magnitude among `count` floats, a multiple of kLanes. Compared as integers, a NaN
/// is the greatest of all, so quantising cannot hide one.
template <class F>
inline float greatest_magnitude(const float* values, int count) {
  using I = typename F::Int;
  const I unsigned_part = I::splat(0x7fffffff);
  I greatest = I::load(values) & unsigned_part;
  for (int i = kLanes; i < count; i += kLanes) {
    greatest = max(greatest, I::load(values + i) & unsigned_part);
  }
  return std::bit_cast<float>(largest(greatest));
}

/// What takes magnitudes up to `greatest` to integers up to `limit`, without overflowing.
template <class F>
inline F quantising_factor(float greatest, float limit) {
  return F::splat(greatest > 1e-30F ? limit / greatest : 0);
}

/// The nearest integers to x * factor, valid in each lane's low 16 bits.
template <class F>
inline typename F::Int quantise(F x, F factor) {
  return as_bits(fma(x, factor, F::splat(kRounder)));
}

template <class F>
inline F load_bf16(const void* from) {
  return as_floats(F::Int::load_halves(from) << 16);
}

template <class F>
inline void store_bf16(F x, void* to) {
  using I = typename F::Int;
  const I bits = as_bits(x);
  const I odd = (bits >> 16) & I::splat(1);
  ((bits + odd + I::splat(0x7fff)) >> 16).store_low_halves(to);
}

/// Spreads each of `count` floats over all the others, so that one outlier does not set the scale
/// for the rest: the Walsh-Hadamard transform, over runs of `run`, a power of two from 16 on. Dot
/// products grow by a factor of `run`, and are otherwise kept.
template <class F>
inline void spread_outliers(float* values, int count, int run) {
  static constexpr float kSigns[4][kLanes] = {
      {1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1},
      {1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1},
      {1, 1, 1, 1, -1, -1, -1, -1, 1, 1, 1, 1, -1, -1, -1, -1},
      {1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1, -1}};
  for (int i = 0; i < count; i += kLanes) {
    F x = F::load(values + i);
    PACELINE_UNROLL
    for (int level = 0; level < 4; ++level) {
      x = fma(x, F::load(kSigns[level]), swap_lanes(x, 1 << level));
    }
    x.store(values + i);
  }
  for (int distance = kLanes; distance < run; distance *= 2) {
    for (int i = 0; i < count; i += kLanes) {
      if ((i & distance) != 0) continue;
      const F a = F::load(values + i);
      const F b = F::load(values + i + distance);
      (a + b).store(values + i);
      (a - b).store(values + i + distance);
    }
  }
}

}  // namespace paceline::cpu
