#ifdef __x86_64__

// g++ 12 warns about the values that its own intrinsics leave undefined on purpose.
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <immintrin.h>

#include "backend/cpu/generic/prelude.h"

PACELINE_TARGET("avx512f,avx512bw,avx512dq,avx512vl,fma,f16c")

#include "backend/cpu/avx512/simd.h"
#include "backend/cpu/avx512/vnni.h"
#include "backend/cpu/generic/table.h"

PACELINE_END_TARGET

namespace paceline::cpu {

Kernels avx512_kernels() {
  Kernels kernels = kernel_table<avx512::Floats, avx512::VnniQuads>();
  kernels.attention[static_cast<int>(KvType::q8)] = attention_kernels<avx512::VnniBytePairs>();
  if (__builtin_cpu_supports("avx512bf16")) {
    kernels.matrix[static_cast<int>(ElementType::bf16)] =
        matrix_kernels<FloatMatrix<avx512::NativeBf16Pairs, ElementType::bf16>>();
  }
  return kernels;
}

}  // namespace paceline::cpu

#endif
