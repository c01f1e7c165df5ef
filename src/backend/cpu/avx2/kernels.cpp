#ifdef __x86_64__

#include <immintrin.h>

#include "backend/cpu/generic/prelude.h"

PACELINE_TARGET("avx2,fma,f16c")

#include "backend/cpu/avx2/simd.h"
#include "backend/cpu/avx2/vnni.h"
#include "backend/cpu/generic/table.h"

PACELINE_END_TARGET

namespace paceline::cpu {

Kernels avx2_kernels() { return kernel_table<avx2::Floats, avx2::Quads>(); }

Kernels avxvnni_kernels() {
  Kernels kernels = kernel_table<avx2::Floats, avx2::VnniQuads>();
  kernels.attention[static_cast<int>(KvType::q8)] = attention_kernels<avx2::VnniBytePairs>();
  return kernels;
}

}  // namespace paceline::cpu

#endif
