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
#include "backend/cpu/generic/table.h"

PACELINE_END_TARGET

namespace paceline::cpu {

/// Widens what a step spends its time on by default. Layouts and results are the same on every set,
/// so the rest can be AVX2's, which has the instruction for signs that GGUF's bytes need.
Kernels avx512bw_kernels() {
  using avx512::Floats;
  using avx512::Quads;
  Kernels kernels = avx2_kernels();
  kernels.q8 = matrix_kernels<SpanMatrix<Floats, Quads, 8>>(multiply_spans<Floats, Quads, 8>);
  kernels.q4 = matrix_kernels<SpanMatrix<Floats, Quads, 4>>(multiply_spans<Floats, Quads, 4>);
  kernels.attention[static_cast<int>(KvType::q8)] = attention_kernels<BytePairs<Floats>>();
  kernels.multiply_in_registers = multiply_in_registers<Floats, Quads<7>>;
  return kernels;
}

}  // namespace paceline::cpu

#endif
