#include "backend/portable_math.h"

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <numbers>

namespace paceline {
namespace {

constexpr int kExponentBias = 1023;
constexpr int kMantissaBits = 52;

constexpr auto kInverseFactorials = [] {
  std::array<double, 16> terms{1};
  for (std::size_t n = 1; n < terms.size(); ++n) terms[n] = terms[n - 1] / static_cast<double>(n);
  return terms;
}();

double nearest_integer(double x) {
  constexpr double kNoFraction = 0x1.8p52;
  return (x + kNoFraction) - kNoFraction;
}

}  // namespace

double portable_exp(double x) {
  if (x < -700) return 0;
  if (!(x <= 700)) return x * std::numeric_limits<double>::infinity();
  const double twos = nearest_integer(x * std::numbers::log2e);
  const double rest = x - twos * std::numbers::ln2;
  double series = 0;
  for (int n = 11; n >= 0; --n) series = series * rest + kInverseFactorials[n];
  const auto exponent = static_cast<std::uint64_t>(twos + kExponentBias);
  return series * std::bit_cast<double>(exponent << kMantissaBits);
}

double portable_log(double x) {
  // x = mantissa * 2^twos, with the mantissa between sqrt(1/2) and sqrt(2).
  const auto bits = std::bit_cast<std::int64_t>(x);
  const auto lowest = std::bit_cast<std::int64_t>(std::numbers::sqrt2 / 2);
  const std::int64_t twos = (bits - lowest) >> kMantissaBits;
  const auto mantissa = std::bit_cast<double>(bits - twos * (std::int64_t{1} << kMantissaBits));

  const double z = (mantissa - 1) / (mantissa + 1);
  double atanh_over_z = 0;
  for (int n = 19; n >= 1; n -= 2) atanh_over_z = atanh_over_z * (z * z) + 1.0 / n;
  return static_cast<double>(twos) * std::numbers::ln2 + 2 * z * atanh_over_z;
}

SineCosine portable_sincos(double angle) {
  // The first part of pi/2 has 25 bits, so that its product with the quadrant is exact.
  constexpr double kHalfPiHigh = 0x1.921fb5p0;
  constexpr double kHalfPiLow = 0x1.110b4611a6263p-26;
  const double quadrant = nearest_integer(angle * (2 * std::numbers::inv_pi));
  const double rest = (angle - quadrant * kHalfPiHigh) - quadrant * kHalfPiLow;

  double sine = 0;
  double cosine = 0;
  for (int n = 14; n >= 0; n -= 2) {
    sine = kInverseFactorials[n + 1] - sine * (rest * rest);
    cosine = kInverseFactorials[n] - cosine * (rest * rest);
  }
  sine *= rest;

  switch (static_cast<std::int64_t>(quadrant) & 3) {
    case 0:
      return {sine, cosine};
    case 1:
      return {cosine, -sine};
    case 2:
      return {-sine, -cosine};
    default:
      return {-cosine, sine};
  }
}

}  // namespace paceline
