#pragma once

#include <string_view>
#include <vector>

#include "backend/cpu/kernels.h"

namespace paceline::cpu {

struct Isa {
  std::string_view name;
  Kernels kernels;
};

/// The instruction sets that this processor can run, best first.
std::vector<std::string_view> present_isas();

/// An empty name is the best one present. Throws Error for one that is unknown or absent.
Isa choose_isa(std::string_view name);

// Each may be called only on a processor that has its instructions.
Kernels reference_kernels();
Kernels avx2_kernels();
Kernels avxvnni_kernels();
Kernels avx512bw_kernels();
Kernels avx512_kernels();
Kernels amx_kernels();
Kernels neon_kernels();
Kernels i8mm_kernels();

}  // namespace paceline::cpu
