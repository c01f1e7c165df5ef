#ifdef __aarch64__

#include "backend/cpu/generic/table.h"
#include "backend/cpu/neon/i8mm.h"
#include "backend/cpu/neon/simd.h"

namespace paceline::cpu {
namespace {

template <int kIndex = 0>
void use_pairs_for_blocks(Kernels& kernels) {
  constexpr auto kType = static_cast<ElementType>(kIndex);
  if constexpr (is_quantised(kType)) {
    constexpr BlockKind kKind(format_of(kType));
    kernels.matrix[kIndex].many_rows.multiply =
        neon::multiply_by_pairs<neon::BlockRuns<kKind.runs, kKind.minima>,
                                unpack_blocks<neon::Floats, kType>>;
  }
  if constexpr (kIndex + 1 < kElementTypes) use_pairs_for_blocks<kIndex + 1>(kernels);
}

}  // namespace

Kernels neon_kernels() { return kernel_table<neon::Floats, neon::Quads>(); }

Kernels i8mm_kernels() {
  Kernels kernels = neon_kernels();
  kernels.q8.many_rows.multiply =
      neon::multiply_by_pairs<neon::SpanRuns, unpack_spans<neon::Floats, neon::Quads, 8>>;
  kernels.q4.many_rows.multiply =
      neon::multiply_by_pairs<neon::SpanRuns, unpack_spans<neon::Floats, neon::Quads, 4>>;
  use_pairs_for_blocks(kernels);
  return kernels;
}

}  // namespace paceline::cpu

#endif
