#pragma once

#include "backend/cpu/avx2/simd.h"
#include "backend/cpu/generic/panel_formats.h"

// What AVX-VNNI adds to AVX2. As assembly, it leaves the rest of the file to run without it.

namespace paceline::cpu::avx2 {

template <int kBits>
struct VnniQuads {
  Ints codes;

  explicit VnniQuads(Ints bytes) : codes(bytes) {}
  static Ints start(std::int32_t offset) { return Ints::splat(offset); }
  static Ints finish(Ints total, std::int32_t /*offset*/) { return total; }
  Ints dot(Ints total, const std::int8_t* inputs) const {
    const __m256i repeated = _mm256_set1_epi32(word_at(inputs));
    return {add(total.low, codes.low, repeated), add(total.high, codes.high, repeated)};
  }

  static __m256i add(__m256i total, __m256i bytes, __m256i inputs) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(total) : "x"(bytes), "x"(inputs));
    return total;
  }
};

struct VnniBytePairs : BytePairs<Floats> {
  static Ints multiply_add(Ints total, Ints terms, Ints word) {
    return {add(total.low, terms.low, word.low), add(total.high, terms.high, word.high)};
  }

  static __m256i add(__m256i total, __m256i terms, __m256i word) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(total) : "x"(terms), "x"(word));
    return total;
  }
};

}  // namespace paceline::cpu::avx2
