#ifdef __x86_64__

#include "backend/cpu/avx512/target.h"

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
