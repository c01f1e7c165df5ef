#include "backend/cpu/generic/prelude.h"

// These vectors lie in memory anyway, so unrolling would only slow the build.
#undef PACELINE_UNROLL
#define PACELINE_UNROLL

#include "backend/cpu/generic/table.h"
#include "backend/cpu/reference/simd.h"

namespace paceline::cpu {

Kernels reference_kernels() { return kernel_table<reference::Floats, reference::Quads>(); }

}  // namespace paceline::cpu
