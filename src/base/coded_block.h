#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/element_type.h"

namespace paceline {

/// E2M1's values are doubled here, which makes them whole.
constexpr std::array<std::int8_t, 16> values_of(CodeTable table) {
  if (table == CodeTable::e2m1) return {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  return {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
}

/// Thirty-two quantised weights, with their bits untangled. Weight i is
///
///     scale * multipliers[i / 16] * (the value of codes[i]) + minimum * minimum_multiplier
struct CodedBlock {
  static constexpr int kSize = 32;
  /// In a format with multipliers, this many neighbours have the same scale and minimum.
  static constexpr int kGroup = 8;

  std::uint8_t codes[kSize] = {};
  std::uint16_t scale = 0;    ///< f16.
  std::uint8_t exponent = 0;  ///< In a format that has one, the scale is 2^(exponent - 128).
  std::uint16_t minimum = 0;  ///< f16.
  std::int8_t multipliers[2] = {1, 1};
  std::int8_t minimum_multiplier = 1;

  void to_floats(ElementType type, float* weights) const;
};

/// Reads `elements` weights, a whole number of units, as GGUF stores them.
void decode_blocks(ElementType type, const std::byte* stored, std::size_t elements,
                   CodedBlock* blocks);

}  // namespace paceline
