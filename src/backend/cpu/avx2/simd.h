#pragma once

#include <immintrin.h>

#include "backend/cpu/generic/prelude.h"

// The operations of reference/simd.h, each in two 256-bit registers.

namespace paceline::cpu::avx2 {

inline __m128i load_128(const void* from, int index) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from) + index);
}
inline __m256i load_256(const void* from, int index) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from) + index);
}
inline void store_128(void* to, int index, __m128i value) {
  _mm_storeu_si128(static_cast<__m128i*>(to) + index, value);
}
inline void store_256(void* to, int index, __m256i value) {
  _mm256_storeu_si256(static_cast<__m256i*>(to) + index, value);
}

struct Ints {
  __m256i low;
  __m256i high;

  static Ints splat(std::int32_t value) {
    return {_mm256_set1_epi32(value), _mm256_set1_epi32(value)};
  }
  static Ints load(const void* from) { return {load_256(from, 0), load_256(from, 1)}; }
  static Ints load_halves(const void* from) {
    return {_mm256_cvtepu16_epi32(load_128(from, 0)), _mm256_cvtepu16_epi32(load_128(from, 1))};
  }
  static Ints load_signed_bytes(const void* from) {
    const __m128i bytes = load_128(from, 0);
    return {_mm256_cvtepi8_epi32(bytes), _mm256_cvtepi8_epi32(_mm_srli_si128(bytes, 8))};
  }
  static Ints load_repeated_bytes(const void* from) {
    const __m256i twice = _mm256_broadcastsi128_si256(load_128(from, 0));
    const Ints order = load(kEachByteFourTimes.data());
    return {_mm256_shuffle_epi8(twice, order.low), _mm256_shuffle_epi8(twice, order.high)};
  }
  static Ints load_byte_pairs(const void* from) {
    return {_mm256_cvtepi8_epi16(load_128(from, 0)), _mm256_cvtepi8_epi16(load_128(from, 1))};
  }
  void store(void* to) const {
    store_256(to, 0, low);
    store_256(to, 1, high);
  }
  void store_low_halves(void* to) const { store_256(to, 0, masked_halves(0xffff)); }
  void store_low_bytes(void* to) const {
    const __m256i halves = masked_halves(0xff);
    store_128(
        to, 0,
        _mm_packus_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
  }

  /// Packing saturates, and interleaves its two sources.
  __m256i masked_halves(int bits) const {
    const __m256i mask = _mm256_set1_epi32(bits);
    return _mm256_permute4x64_epi64(
        _mm256_packus_epi32(_mm256_and_si256(low, mask), _mm256_and_si256(high, mask)),
        0b11'01'10'00);
  }
};

inline Ints operator+(Ints a, Ints b) {
  return {_mm256_add_epi32(a.low, b.low), _mm256_add_epi32(a.high, b.high)};
}
inline Ints operator-(Ints a, Ints b) {
  return {_mm256_sub_epi32(a.low, b.low), _mm256_sub_epi32(a.high, b.high)};
}
inline Ints operator&(Ints a, Ints b) {
  return {_mm256_and_si256(a.low, b.low), _mm256_and_si256(a.high, b.high)};
}
inline Ints operator|(Ints a, Ints b) {
  return {_mm256_or_si256(a.low, b.low), _mm256_or_si256(a.high, b.high)};
}
inline Ints operator<<(Ints a, int count) {
  return {_mm256_slli_epi32(a.low, count), _mm256_slli_epi32(a.high, count)};
}
inline Ints operator>>(Ints a, int count) {
  return {_mm256_srli_epi32(a.low, count), _mm256_srli_epi32(a.high, count)};
}
inline Ints multiply_halves(Ints a, Ints b) {
  return {_mm256_mullo_epi16(a.low, b.low), _mm256_mullo_epi16(a.high, b.high)};
}
inline Ints max(Ints a, Ints b) {
  return {_mm256_max_epu32(a.low, b.low), _mm256_max_epu32(a.high, b.high)};
}

inline std::uint32_t largest(Ints x) {
  const __m256i eight = _mm256_max_epu32(x.low, x.high);
  __m128i four = _mm_max_epu32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
  four = _mm_max_epu32(four, _mm_shuffle_epi32(four, 0b01'00'11'10));
  return _mm_cvtsi128_si32(_mm_max_epu32(four, _mm_shuffle_epi32(four, 1)));
}

inline std::uint32_t sum(Ints x) {
  const __m256i eight = _mm256_add_epi32(x.low, x.high);
  __m128i four = _mm_add_epi32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
  four = _mm_add_epi32(four, _mm_shuffle_epi32(four, 0b01'00'11'10));
  return _mm_cvtsi128_si32(_mm_add_epi32(four, _mm_shuffle_epi32(four, 1)));
}

inline Ints look_up(const std::uint8_t* table, Ints indices) {
  const __m256i twice = _mm256_broadcastsi128_si256(load_128(table, 0));
  return {_mm256_shuffle_epi8(twice, indices.low), _mm256_shuffle_epi8(twice, indices.high)};
}

inline Ints look_up_words(const std::uint32_t* table, Ints indices) {
  const auto* const words = reinterpret_cast<const int*>(table);
  return {_mm256_i32gather_epi32(words, indices.low, 4),
          _mm256_i32gather_epi32(words, indices.high, 4)};
}

/// Integer sums may be regrouped, and g++ then spills the terms. The empty assembly forbids that.
inline __m256i in_order(__m256i total) {
  asm("" : "+x"(total));
  return total;
}

inline Ints dot_pairs(Ints total, Ints a, Ints b) {
  return {in_order(_mm256_add_epi32(total.low, _mm256_madd_epi16(a.low, b.low))),
          in_order(_mm256_add_epi32(total.high, _mm256_madd_epi16(a.high, b.high)))};
}

inline Ints add_pairs(Ints total, Ints pairs) {
  return dot_pairs(total, pairs, Ints::splat(0x0001'0001));
}

/// vpmaddubsw adds two products in 16 bits, and saturates. That has room for codes of up to 7 bits,
/// and for a whole block of 4-bit codes.
template <int kBits>
struct Quads {
  /// Before `finish`, a lane holds two sums of 16 bits.
  static constexpr bool kSumsInHalves = kBits == 4;

  Ints codes;

  explicit Quads(Ints bytes) : codes(bytes) {}
  static Ints start(std::int32_t offset) { return Ints::splat(kSumsInHalves ? 0 : offset); }
  static Ints finish(Ints total, std::int32_t offset) {
    return kSumsInHalves ? add_pairs(Ints::splat(offset), total) : total;
  }
  Ints dot(Ints total, const std::int8_t* inputs) const {
    const __m256i repeated = _mm256_set1_epi32(word_at(inputs));
    const Ints pairs = {_mm256_maddubs_epi16(codes.low, repeated),
                        _mm256_maddubs_epi16(codes.high, repeated)};
    if (!kSumsInHalves) return add_pairs(total, pairs);
    return {in_order(_mm256_add_epi16(total.low, pairs.low)),
            in_order(_mm256_add_epi16(total.high, pairs.high))};
  }

  /// Two steps of codes of up to 6 bits still fit 16, so they are widened together.
  static constexpr bool kTakesTwoSteps = kBits == 5 || kBits == 6;
  Ints dot_with_next(Ints total, const Quads& next, const std::int8_t* inputs) const {
    const __m256i first = _mm256_set1_epi32(word_at(inputs));
    const __m256i second = _mm256_set1_epi32(word_at(inputs + 4));
    return add_pairs(total, {_mm256_add_epi16(_mm256_maddubs_epi16(codes.low, first),
                                              _mm256_maddubs_epi16(next.codes.low, second)),
                             _mm256_add_epi16(_mm256_maddubs_epi16(codes.high, first),
                                              _mm256_maddubs_epi16(next.codes.high, second))});
  }
};

/// With 8 bits the bias comes off, and each weight's sign moves to the input: two products of at
/// most 128 * 127 fit.
template <>
struct Quads<8> {
  Ints signs;
  Ints magnitudes;

  explicit Quads(Ints bytes)
      : signs{_mm256_xor_si256(bytes.low, _mm256_set1_epi8(-128)),
              _mm256_xor_si256(bytes.high, _mm256_set1_epi8(-128))},
        magnitudes{_mm256_abs_epi8(signs.low), _mm256_abs_epi8(signs.high)} {}
  static Ints start(std::int32_t /*offset*/) { return Ints::splat(0); }
  static Ints finish(Ints total, std::int32_t /*offset*/) { return total; }
  Ints dot(Ints total, const std::int8_t* inputs) const {
    const __m256i repeated = _mm256_set1_epi32(word_at(inputs));
    return add_pairs(
        total, {_mm256_maddubs_epi16(magnitudes.low, _mm256_sign_epi8(repeated, signs.low)),
                _mm256_maddubs_epi16(magnitudes.high, _mm256_sign_epi8(repeated, signs.high))});
  }

  /// The other way round, which leaves the weights nothing to prepare: see SplitInputSpan.
  static Ints dot_split(Ints total, Ints bytes, const std::int8_t* magnitudes,
                        const std::int8_t* flips) {
    const __m256i repeated = _mm256_set1_epi32(word_at(magnitudes));
    const __m256i mask = _mm256_set1_epi32(word_at(flips));
    return add_pairs(total, {_mm256_maddubs_epi16(repeated, _mm256_xor_si256(bytes.low, mask)),
                             _mm256_maddubs_epi16(repeated, _mm256_xor_si256(bytes.high, mask))});
  }
};

struct Floats {
  using Int = Ints;
  static constexpr int kRegisterRows = 4;
  static constexpr int kRegisterVectors = 1;

  __m256 low;
  __m256 high;

  static Floats splat(float value) { return {_mm256_set1_ps(value), _mm256_set1_ps(value)}; }
  static Floats load(const void* from) {
    return {_mm256_castsi256_ps(load_256(from, 0)), _mm256_castsi256_ps(load_256(from, 1))};
  }
  static Floats load_f16(const void* from) {
    return {_mm256_cvtph_ps(load_128(from, 0)), _mm256_cvtph_ps(load_128(from, 1))};
  }
  void store(void* to) const {
    store_256(to, 0, _mm256_castps_si256(low));
    store_256(to, 1, _mm256_castps_si256(high));
  }
  void store_f16(void* to) const {
    store_128(to, 0, _mm256_cvtps_ph(low, _MM_FROUND_TO_NEAREST_INT));
    store_128(to, 1, _mm256_cvtps_ph(high, _MM_FROUND_TO_NEAREST_INT));
  }
};

inline Ints as_bits(Floats x) { return {_mm256_castps_si256(x.low), _mm256_castps_si256(x.high)}; }
inline Floats as_floats(Ints x) {
  return {_mm256_castsi256_ps(x.low), _mm256_castsi256_ps(x.high)};
}
inline Floats to_floats(Ints x) { return {_mm256_cvtepi32_ps(x.low), _mm256_cvtepi32_ps(x.high)}; }

inline Floats operator+(Floats a, Floats b) {
  return {_mm256_add_ps(a.low, b.low), _mm256_add_ps(a.high, b.high)};
}
inline Floats operator-(Floats a, Floats b) {
  return {_mm256_sub_ps(a.low, b.low), _mm256_sub_ps(a.high, b.high)};
}
inline Floats operator*(Floats a, Floats b) {
  return {_mm256_mul_ps(a.low, b.low), _mm256_mul_ps(a.high, b.high)};
}
inline Floats operator/(Floats a, Floats b) {
  return {_mm256_div_ps(a.low, b.low), _mm256_div_ps(a.high, b.high)};
}
inline Floats fma(Floats a, Floats b, Floats c) {
  return {_mm256_fmadd_ps(a.low, b.low, c.low), _mm256_fmadd_ps(a.high, b.high, c.high)};
}
inline Floats max(Floats a, Floats b) {
  return {_mm256_max_ps(a.low, b.low), _mm256_max_ps(a.high, b.high)};
}
inline Floats min(Floats a, Floats b) {
  return {_mm256_min_ps(a.low, b.low), _mm256_min_ps(a.high, b.high)};
}

inline float largest(Floats x) {
  const __m256 eight = _mm256_max_ps(x.low, x.high);
  const __m128 four = _mm_max_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
  const __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
  return _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)));
}

inline float sum(Floats x) {
  const __m256 eight = _mm256_add_ps(x.low, x.high);
  const __m128 four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
  const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
  return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

inline __m256i lane_numbers() { return _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7); }

inline Floats keep_first(int count, Floats x, Floats rest) {
  const Floats kept = as_floats({_mm256_cmpgt_epi32(_mm256_set1_epi32(count), lane_numbers()),
                                 _mm256_cmpgt_epi32(_mm256_set1_epi32(count - 8), lane_numbers())});
  return {_mm256_blendv_ps(rest.low, x.low, kept.low),
          _mm256_blendv_ps(rest.high, x.high, kept.high)};
}

inline Floats swap_lanes(Floats x, int distance) {
  if (distance == 8) return {x.high, x.low};
  const __m256i partners = _mm256_xor_si256(lane_numbers(), _mm256_set1_epi32(distance));
  return {_mm256_permutevar8x32_ps(x.low, partners), _mm256_permutevar8x32_ps(x.high, partners)};
}

}  // namespace paceline::cpu::avx2
