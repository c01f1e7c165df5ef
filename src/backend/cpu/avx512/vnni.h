#pragma once

#include "backend/cpu/avx512/simd.h"
#include "backend/cpu/generic/panel_formats.h"

// The dot products that later processors add to AVX-512. As assembly, they leave the rest of the
// file to run without them, and g++ 12 does not copy every sum to another register and back, as it
// does around their intrinsics.

namespace paceline::cpu::avx512 {

template <int kBits>
struct VnniQuads {
  __m512i codes;

  explicit VnniQuads(Ints bytes) : codes(bytes.lanes) {}
  static Ints start(std::int32_t offset) { return Ints::splat(offset); }
  static Ints finish(Ints total, std::int32_t /*offset*/) { return total; }
  Ints dot(Ints total, const std::int8_t* inputs) const {
    __m512i lanes = total.lanes;
    const __m512i repeated = _mm512_set1_epi32(word_at(inputs));
    asm("vpdpbusd %2, %1, %0" : "+v"(lanes) : "v"(codes), "v"(repeated));
    return {lanes};
  }
};

struct VnniBytePairs : BytePairs<Floats> {
  static Ints multiply_add(Ints total, Ints terms, Ints word) {
    __m512i lanes = total.lanes;
    asm("vpdpwssd %2, %1, %0" : "+v"(lanes) : "v"(terms.lanes), "v"(word.lanes));
    return {lanes};
  }
};

/// Needs AVX512-BF16, which the first processors with VNNI lack.
struct NativeBf16Pairs : Bf16Pairs<Floats> {
  static Floats multiply_add(Floats total, Ints terms, Ints word) {
    __m512 lanes = total.lanes;
    asm("vdpbf16ps %2, %1, %0" : "+v"(lanes) : "v"(terms.lanes), "v"(word.lanes));
    return {lanes};
  }
};

}  // namespace paceline::cpu::avx512
