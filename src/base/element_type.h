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
  q2_k,
  q3_k,
  iq2_xxs,
  iq2_xs,
  iq2_s,
  iq3_xxs,
  iq3_s,
  fp8,  ///< Only ever converted: see Fp8Scales.
};

/// How many of them can be multiplied as they are stored.
inline constexpr int kElementTypes = static_cast<int>(ElementType::fp8);

/// What the 16 codes of a format stand for, where they are not evenly spaced.
enum class CodeTable { none, non_linear, e2m1, iq2, iq3_xxs, iq3_s };

/// All the block formats say the same kind of thing about each 32 weights: see CodedBlock.
struct ElementFormat {
  std::string_view name;
  int unit_elements;  ///< A row is a whole number of units.
  int unit_bytes;
  int bits;
  /// A code stands for itself less this. With a table it stands for its entry, and this is what
  /// would make every entry positive.
  int bias = 0;
  CodeTable table = CodeTable::none;
  bool minimum = false;  ///< Whether a block adds a constant to its weights.
  int multipliers = 0;   ///< For each block. With any, 8 blocks share their scale and minimum.
  /// If not 0, a block stores only its codes' signs, and entries of a codebook of this length.
  int codebook = 0;

  constexpr bool has_table() const { return table != CodeTable::none; }
  /// Whether a block's scale is one byte, a power of two, in place of an f16.
  constexpr bool has_exponent() const { return table == CodeTable::e2m1; }
  /// How many constants a block adds: none, one, or one to each half.
  constexpr int minima() const { return minimum ? (multipliers == 2 ? 2 : 1) : 0; }
  /// How many entries of the codebook a block is made of.
  constexpr int entries() const { return table == CodeTable::iq2 ? 4 : 8; }
  /// What its scales are multiplied by, so that its multipliers can be whole.
  constexpr float scale_unit() const {
    return table == CodeTable::iq2 ? 0.125F : table == CodeTable::iq3_xxs ? 0.25F : 1;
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
    {"IQ4_NL", 32, 18, 4, 128, CodeTable::non_linear},
    {"IQ4_XS", 256, 136, 4, 128, CodeTable::non_linear, false, 1},
    {"MXFP4", 32, 17, 4, 16, CodeTable::e2m1},
    {"Q2_K", 256, 84, 2, 0, CodeTable::none, true, 2},
    {"Q3_K", 256, 110, 3, 4, CodeTable::none, false, 2},
    {"IQ2_XXS", 256, 66, 4, 64, CodeTable::iq2, false, 1, 256},
    {"IQ2_XS", 256, 74, 4, 64, CodeTable::iq2, false, 2, 512},
    {"IQ2_S", 256, 82, 4, 64, CodeTable::iq2, false, 2, 1024},
    {"IQ3_XXS", 256, 98, 4, 64, CodeTable::iq3_xxs, false, 1, 256},
    {"IQ3_S", 256, 110, 4, 64, CodeTable::iq3_s, false, 1, 512},
};

inline constexpr ElementFormat kFp8Format = {"FP8", 1, 1, 8};

constexpr const ElementFormat& format_of(ElementType type) {
  return type == ElementType::fp8 ? kFp8Format : kElementFormats[static_cast<int>(type)];
}

constexpr bool is_quantised(ElementType type) { return format_of(type).unit_elements > 1; }

/// `elements` is a whole number of the type's units.
constexpr std::size_t stored_bytes(ElementType type, std::size_t elements) {
  return elements / format_of(type).unit_elements * format_of(type).unit_bytes;
}

/// For the float types.
constexpr std::size_t element_bytes(ElementType type) { return stored_bytes(type, 1); }

}  // namespace paceline
