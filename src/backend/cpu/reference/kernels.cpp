#include "backend/cpu/generic/table.h"
#include "backend/cpu/reference/simd.h"

namespace paceline::cpu {

Kernels reference_kernels() { return kernel_table<reference::Floats, reference::Quads>(); }

}  // namespace paceline::cpu
