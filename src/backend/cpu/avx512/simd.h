#pragma once

#include <immintrin.h>

#include "backend/cpu/generic/prelude.h"

// The operations of reference/simd.h, each in one 512-bit register.

namespace paceline::cpu::avx512 {

struct Ints {
  __m512i lanes;

  static Ints splat(std::int32_t value) { return {_mm512_set1_epi32(value)}; }
  static Ints load(const void* from) { return {_mm512_loadu_si512(from)}; }
  static Ints load_halves(const void* from) {
    return {_mm512_cvtepu16_epi32(_mm256_loadu_epi16(from))};
  }
  static Ints load_signed_bytes(const void* from) {
    return {_mm512_cvtepi8_epi32(_mm_loadu_epi8(from))};
  }
  static Ints load_repeated_bytes(const void* from) {
    return {_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_epi8(from)),
                                load(kEachByteFourTimes.data()).lanes)};
  }
  static Ints load_byte_pairs(const void* from) {
    return {_mm512_cvtepi8_epi16(_mm256_loadu_epi8(from))};
  }
  void store(void* to) const { _mm512_storeu_si512(to, lanes); }
  void store_low_halves(void* to) const { _mm256_storeu_epi16(to, _mm512_cvtepi32_epi16(lanes)); }
  void store_low_bytes(void* to) const { _mm_storeu_epi8(to, _mm512_cvtepi32_epi8(lanes)); }
};

inline Ints operator+(Ints a, Ints b) { return {_mm512_add_epi32(a.lanes, b.lanes)}; }
inline Ints operator-(Ints a, Ints b) { return {_mm512_sub_epi32(a.lanes, b.lanes)}; }
inline Ints operator&(Ints a, Ints b) { return {_mm512_and_si512(a.lanes, b.lanes)}; }
inline Ints operator|(Ints a, Ints b) { return {_mm512_or_si512(a.lanes, b.lanes)}; }
inline Ints operator<<(Ints a, int count) { return {_mm512_slli_epi32(a.lanes, count)}; }
inline Ints operator>>(Ints a, int count) { return {_mm512_srli_epi32(a.lanes, count)}; }
inline Ints subtract_from_bytes(Ints a, int b) {
  return {_mm512_sub_epi8(a.lanes, _mm512_set1_epi8(static_cast<char>(b)))};
}
inline Ints multiply_halves(Ints a, Ints b) { return {_mm512_mullo_epi16(a.lanes, b.lanes)}; }
inline Ints max(Ints a, Ints b) { return {_mm512_max_epu32(a.lanes, b.lanes)}; }
inline std::uint32_t largest(Ints x) { return _mm512_reduce_max_epu32(x.lanes); }

inline std::uint32_t sum(Ints x) {
  const __m256i eight =
      _mm256_add_epi32(_mm512_castsi512_si256(x.lanes), _mm512_extracti64x4_epi64(x.lanes, 1));
  __m128i four = _mm_add_epi32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
  four = _mm_add_epi32(four, _mm_shuffle_epi32(four, 0b01'00'11'10));
  return _mm_cvtsi128_si32(_mm_add_epi32(four, _mm_shuffle_epi32(four, 1)));
}

inline Ints look_up(const std::uint8_t* table, Ints indices) {
  return {_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_epi8(table)), indices.lanes)};
}

inline Ints look_up_words(const std::uint32_t* table, Ints indices) {
  return {_mm512_i32gather_epi32(indices.lanes, table, 4)};
}

/// Integer sums may be regrouped, and g++ then spills the terms. The empty assembly forbids that.
inline Ints in_order(__m512i total) {
  asm("" : "+v"(total));
  return {total};
}

inline Ints dot_pairs(Ints total, Ints a, Ints b) {
  return in_order(_mm512_add_epi32(total.lanes, _mm512_madd_epi16(a.lanes, b.lanes)));
}

/// For processors without VNNI: what spans need of AVX2's Quads, at twice the width.
template <int kBits>
struct Quads {
  static constexpr bool kSumsInHalves = kBits == 4;

  Ints codes;

  explicit Quads(Ints bytes) : codes(bytes) {}
  static Ints start(std::int32_t offset) { return Ints::splat(kSumsInHalves ? 0 : offset); }
  Ints dot(Ints total, const std::int8_t* inputs) const {
    static_assert(kBits < 8, "the pairs would saturate");
    const __m512i pairs = _mm512_maddubs_epi16(codes.lanes, _mm512_set1_epi32(word_at(inputs)));
    if (kSumsInHalves) return in_order(_mm512_add_epi16(total.lanes, pairs));
    return dot_pairs(total, {pairs}, Ints::splat(0x0001'0001));
  }
  static Ints dot_split(Ints total, Ints bytes, const std::int8_t* magnitudes,
                        const std::int8_t* flips) {
    const __m512i flipped = _mm512_xor_si512(bytes.lanes, _mm512_set1_epi32(word_at(flips)));
    const __m512i pairs = _mm512_maddubs_epi16(_mm512_set1_epi32(word_at(magnitudes)), flipped);
    return dot_pairs(total, {pairs}, Ints::splat(0x0001'0001));
  }
};

struct Floats {
  using Int = Ints;
  static constexpr int kRegisterRows = 8;
  static constexpr int kRegisterVectors = 2;

  __m512 lanes;

  static Floats splat(float value) { return {_mm512_set1_ps(value)}; }
  static Floats load(const void* from) { return {_mm512_loadu_ps(from)}; }
  static Floats load_f16(const void* from) { return {_mm512_cvtph_ps(_mm256_loadu_epi16(from))}; }
  void store(void* to) const { _mm512_storeu_ps(to, lanes); }
  void store_f16(void* to) const {
    _mm256_storeu_epi16(to, _mm512_cvtps_ph(lanes, _MM_FROUND_TO_NEAREST_INT));
  }
};

inline Ints as_bits(Floats x) { return {_mm512_castps_si512(x.lanes)}; }
inline Floats as_floats(Ints x) { return {_mm512_castsi512_ps(x.lanes)}; }
inline Floats to_floats(Ints x) { return {_mm512_cvtepi32_ps(x.lanes)}; }

inline Floats operator+(Floats a, Floats b) { return {_mm512_add_ps(a.lanes, b.lanes)}; }
inline Floats operator-(Floats a, Floats b) { return {_mm512_sub_ps(a.lanes, b.lanes)}; }
inline Floats operator*(Floats a, Floats b) { return {_mm512_mul_ps(a.lanes, b.lanes)}; }
inline Floats operator/(Floats a, Floats b) { return {_mm512_div_ps(a.lanes, b.lanes)}; }
inline Floats fma(Floats a, Floats b, Floats c) {
  return {_mm512_fmadd_ps(a.lanes, b.lanes, c.lanes)};
}
inline Floats max(Floats a, Floats b) { return {_mm512_max_ps(a.lanes, b.lanes)}; }
inline Floats min(Floats a, Floats b) { return {_mm512_min_ps(a.lanes, b.lanes)}; }
inline float largest(Floats x) { return _mm512_reduce_max_ps(x.lanes); }

inline float sum(Floats x) {
  const __m256 eight =
      _mm256_add_ps(_mm512_castps512_ps256(x.lanes), _mm512_extractf32x8_ps(x.lanes, 1));
  const __m128 four = _mm_add_ps(_mm256_castps256_ps128(eight), _mm256_extractf128_ps(eight, 1));
  const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
  return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

inline Floats keep_first(int count, Floats x, Floats rest) {
  return {_mm512_mask_mov_ps(rest.lanes, static_cast<__mmask16>((1U << count) - 1), x.lanes)};
}

inline Floats swap_lanes(Floats x, int distance) {
  const __m512i own = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  return {_mm512_permutexvar_ps(_mm512_xor_si512(own, _mm512_set1_epi32(distance)), x.lanes)};
}

}  // namespace paceline::cpu::avx512
