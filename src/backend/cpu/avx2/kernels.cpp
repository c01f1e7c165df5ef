#ifdef __x86_64__

#include <immintrin.h>

#include "backend/cpu/generic/prelude.h"

PACELINE_TARGET("avx2,fma,f16c")

#include "backend/cpu/avx2/simd.h"
#include "backend/cpu/generic/table.h"

PACELINE_END_TARGET

namespace paceline::cpu {

Kernels avx2_kernels() { return kernel_table<avx2::Floats>(); }

}  // namespace paceline::cpu

#endif
