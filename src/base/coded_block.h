#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/element_type.h"

namespace paceline {

/// E2M1's values are doubled here, which makes them whole. In all but the last, bit 3 is the sign.
constexpr std::array<std::int8_t, 16> values_of(CodeTable table) {
  if (table == CodeTable::e2m1) return {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  if (table == CodeTable::iq2) return {8, 25, 43, 0, 0, 0, 0, 0, -8, -25, -43};
  if (table == CodeTable::iq3_xxs)
    return {4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62};
  if (table == CodeTable::iq3_s)
    return {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15};
  return {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
}

/// Thirty-two quantised weights, with their bits untangled. Weight i is
///
///     scale * multipliers[i / 16] * (the value of codes[i]) + minimum * minimum_multipliers[i /
///     16]
struct CodedBlock {
  static constexpr int kSize = 32;
  /// In a format with multipliers, this many neighbours have the same scale and minimum.
  static constexpr int kGroup = 8;

  std::uint8_t codes[kSize] = {};
  std::uint16_t scale = 0;    ///< f16.
  std::uint8_t exponent = 0;  ///< In a format that has one, the scale is 2^(exponent - 128).
  std::uint16_t minimum = 0;  ///< f16.
  std::int8_t multipliers[2] = {1, 1};
  std::int8_t minimum_multipliers[2] = {1, 1};
  std::uint16_t entries[8] = {};  ///< In a format with a codebook.

  /// Makes the codes from the entries. Bit i of `signs` is weight i's.
  void look_up_entries(ElementType type, std::uint32_t signs);
  void to_floats(ElementType type, float* weights) const;
};

/// Reads `elements` weights, a whole number of units, as GGUF stores them.
void decode_blocks(ElementType type, const std::byte* stored, std::size_t elements,
                   CodedBlock* blocks);

}  // namespace paceline
