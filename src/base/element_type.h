#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace paceline {

/// How a tensor is stored. After the three floats come GGUF's block formats.
enum class ElementType {
  f32,
  f16,
  bf16,
  q8_0,
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  q4_k,
  q5_k,
  q6_k,
  iq4_nl,
  iq4_xs,
  mxfp4,
};

inline constexpr int kElementTypes = 14;

/// What the 16 codes of a format stand for, where they are not evenly spaced.
enum class CodeTable { none, non_linear, e2m1 };

/// All the block formats say the same kind of thing about each 32 weights: see CodedBlock.
struct ElementFormat {
  std::string_view name;
  int unit_elements;  ///< A row is a whole number of units.
  int unit_bytes;
  int bits;
  int bias = 0;                       ///< A code stands for itself less this,
  CodeTable table = CodeTable::none;  ///< or for its entry in this.
  bool minimum = false;               ///< Whether a block adds a constant to its weights.
  int multipliers = 0;  ///< For each block. With any, 8 blocks share their scale and minimum.

  constexpr bool has_table() const { return table != CodeTable::none; }
  /// Whether a block's scale is one byte, a power of two, in place of an f16.
  constexpr bool has_exponent() const { return table == CodeTable::e2m1; }
  /// What a block keeps of its own scale.
  constexpr int scale_bytes() const {
    return multipliers > 0 ? multipliers : has_exponent() ? 1 : 2;
  }
};

inline constexpr ElementFormat kElementFormats[kElementTypes] = {
    {"F32", 1, 4, 32},
    {"F16", 1, 2, 16},
    {"BF16", 1, 2, 16},
    {"Q8_0", 32, 34, 8, 128},
    {"Q4_0", 32, 18, 4, 8},
    {"Q4_1", 32, 20, 4, 0, CodeTable::none, true},
    {"Q5_0", 32, 22, 5, 16},
    {"Q5_1", 32, 24, 5, 0, CodeTable::none, true},
    {"Q4_K", 256, 144, 4, 0, CodeTable::none, true, 1},
    {"Q5_K", 256, 176, 5, 0, CodeTable::none, true, 1},
    {"Q6_K", 256, 210, 6, 32, CodeTable::none, false, 2},
    {"IQ4_NL", 32, 18, 4, 0, CodeTable::non_linear},
    {"IQ4_XS", 256, 136, 4, 0, CodeTable::non_linear, false, 1},
    {"MXFP4", 32, 17, 4, 0, CodeTable::e2m1},
};

constexpr const ElementFormat& format_of(ElementType type) {
  return kElementFormats[static_cast<int>(type)];
}

constexpr bool is_quantised(ElementType type) { return format_of(type).unit_elements > 1; }

/// `elements` is a whole number of the type's units.
constexpr std::size_t stored_bytes(ElementType type, std::size_t elements) {
  return elements / format_of(type).unit_elements * format_of(type).unit_bytes;
}

/// For the float types.
constexpr std::size_t element_bytes(ElementType type) { return stored_bytes(type, 1); }

}  // namespace paceline
