#ifdef __x86_64__

// g++ 12 warns about the values that its own intrinsics leave undefined on purpose.
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <immintrin.h>

#include "backend/cpu/generic/prelude.h"

PACELINE_TARGET("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,fma,f16c")

#include "backend/cpu/avx512/simd.h"
#include "backend/cpu/generic/table.h"

namespace paceline::cpu::avx512 {

/// Needs AVX512-BF16, which the first processors with VNNI lack.
struct NativeBf16Pairs : Bf16Pairs<Floats> {
  static Floats multiply_add(Floats total, Ints terms, Ints word) {
    __m512 lanes = total.lanes;
    asm("vdpbf16ps %2, %1, %0" : "+v"(lanes) : "v"(terms.lanes), "v"(word.lanes));
    return {lanes};
  }
};

}  // namespace paceline::cpu::avx512

PACELINE_END_TARGET

namespace paceline::cpu {

Kernels avx512_kernels() {
  Kernels kernels = kernel_table<avx512::Floats, avx512::Quads>();
  if (__builtin_cpu_supports("avx512bf16")) {
    kernels.matrix[static_cast<int>(ElementType::bf16)] =
        matrix_kernels<FloatMatrix<avx512::NativeBf16Pairs, ElementType::bf16>>();
  }
  return kernels;
}

}  // namespace paceline::cpu

#endif
