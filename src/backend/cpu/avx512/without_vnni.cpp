#ifdef __x86_64__

#include "backend/cpu/avx512/target.h"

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
