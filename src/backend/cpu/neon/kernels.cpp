#ifdef __aarch64__

#include "backend/cpu/generic/table.h"
#include "backend/cpu/neon/simd.h"

namespace paceline::cpu {

Kernels neon_kernels() { return kernel_table<neon::Floats, neon::Quads>(); }

}  // namespace paceline::cpu

#endif
