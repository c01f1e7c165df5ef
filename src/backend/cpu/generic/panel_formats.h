#pragma once

#include "backend/cpu/generic/vector_math.h"

// The kinds of panel. Each says how to load one step of 16 columns, and how to add its products
// with one word of an input row, which arrives repeated in every lane.

namespace paceline::cpu {

/// Panels of single floats, multiplied by f32 words.
template <class F, class Stored>
struct FloatTerms {
  using Floats = F;
  using Sum = F;
  using Element = Stored;
  static constexpr int kPack = 1;
  static constexpr bool kQuantised = false;

  static F multiply_add(F total, F terms, typename F::Int word) {
    return fma(terms, as_floats(word), total);
  }
};

template <class F>
struct F32Terms : FloatTerms<F, float> {
  static F load(const std::byte* from) { return F::load(from); }
  static void narrow(F x, float* to) { x.store(to); }
};

template <class F>
struct F16Terms : FloatTerms<F, std::uint16_t> {
  static F load(const std::byte* from) { return F::load_f16(from); }
  static void narrow(F x, std::uint16_t* to) { x.store_f16(to); }
};

template <class F>
struct Bf16Terms : FloatTerms<F, std::uint16_t> {
  static F load(const std::byte* from) { return load_bf16<F>(from); }
  static void narrow(F x, std::uint16_t* to) { store_bf16(x, to); }
};

/// Pairs of bf16, multiplied by pairs of bf16.
template <class F>
struct Bf16Pairs {
  using Floats = F;
  using Sum = F;
  using Element = std::uint16_t;
  using I = typename F::Int;
  static constexpr int kPack = 2;

  static I load(const std::byte* from) { return I::load(from); }
  static void narrow(F x, std::uint16_t* to) { store_bf16(x, to); }
  static F multiply_add(F total, I terms, I word) {
    const I upper = I::splat(-0x10000);
    total = fma(as_floats(terms & upper), as_floats(word & upper), total);
    return fma(as_floats(terms << 16), as_floats(word << 16), total);
  }
};

/// Pairs of bytes, multiplied by pairs of 16-bit integers. Over 256 terms the sums cannot overflow.
template <class F>
struct BytePairs {
  using Floats = F;
  using Sum = typename F::Int;
  using Element = std::int8_t;
  static constexpr int kPack = 2;
  static constexpr bool kQuantised = true;

  static Sum load(const std::byte* from) { return Sum::load_byte_pairs(from); }
  static Sum multiply_add(Sum total, Sum terms, Sum word) { return dot_pairs(total, terms, word); }
};

template <class Format>
inline constexpr std::size_t kVectorBytes =
    sizeof(typename Format::Element) * Format::kPack* kLanes;

template <class Format>
inline constexpr std::size_t kStepBytes = kVectorBytes<Format>* kPanelVectors;

}  // namespace paceline::cpu
