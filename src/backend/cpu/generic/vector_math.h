#pragma once

#include "backend/cpu/generic/prelude.h"

namespace paceline::cpu {

/// Adding this to a float of magnitude below 2^22 rounds it to an integer, ties to even, and leaves
/// that integer in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

/// The greatest magnitude that quantising gives a byte.
inline constexpr float kByteLimit = 127;

template <class F>
inline F clamp(F x, float low, float high) {
  return min(F::splat(high), max(F::splat(low), x));
}

template <class F>
inline F nearest(F x) {
  return x + F::splat(kRounder) - F::splat(kRounder);
}

/// 2^x for x from -127 to 128. It is exactly 1 at 0, and 0 at -127. Its error is below 2e-7 of
/// itself, or below 4e-6 if it is `kRough`, which is enough for what gets rounded to 16 bits.
template <bool kRough, class F>
inline F unclamped_power_of_two(F x) {
  constexpr float kBiasedRounder = kRounder + 127;
  const F rounded = x + F::splat(kBiasedRounder);
  const F fraction = x - (rounded - F::splat(kBiasedRounder));

  // A fit for the least greatest error, and the Taylor series: ln(2)^n / n!.
  constexpr std::array kFit = {9.58287326e-3F, 5.59064813e-2F, 2.40240986e-1F, 6.93124187e-1F,
                               1.0F};
  constexpr std::array kTaylor = {1.54035304e-4F,
                                  1.33335581e-3F,
                                  9.61812911e-3F,
                                  5.55041087e-2F,
                                  2.40226507e-1F,
                                  6.93147181e-1F,
                                  1.0F};
  const auto terms = std::get<kRough>(std::pair(kTaylor, kFit));
  F series = F::splat(terms[0]);
  PACELINE_UNROLL
  for (std::size_t n = 1; n < terms.size(); ++n) series = fma(series, fraction, F::splat(terms[n]));
  return series * as_floats(as_bits(rounded) << 23);
}

template <class F>
inline F power_of_two(F x) {
  return unclamped_power_of_two<false>(clamp(x, -127, 128));
}

template <class F>
inline F sigmoid(F x) {
  return F::splat(1) / (F::splat(1) + power_of_two(x * F::splat(-std::numbers::log2e_v<float>)));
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

/// x times the normal distribution at x, to within 1e-6. The logarithm of its tail is a fit.
template <class F>
inline F exact_gelu(F x) {
  constexpr std::array kFit = {-4.91630646e-4F, 7.22399118e-3F, -5.2209659e-2F,
                               -4.59531647e-1F, -1.15102278F,   -1.0F};
  const F distance = min(F::splat(6), as_floats(as_bits(x) & F::Int::splat(0x7fffffff)));
  F exponent = F::splat(kFit[0]);
  PACELINE_UNROLL
  for (std::size_t n = 1; n < kFit.size(); ++n) {
    exponent = fma(exponent, distance, F::splat(kFit[n]));
  }
  return max(F::splat(0), x) - distance * unclamped_power_of_two<false>(exponent);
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

}  // namespace paceline::cpu
