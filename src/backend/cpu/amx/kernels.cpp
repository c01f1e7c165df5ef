#ifdef __x86_64__

#include "backend/cpu/avx512/target.h"

PACELINE_TARGET(PACELINE_AVX512)

#include "backend/cpu/amx/product.h"
#include "backend/cpu/amx/whole_segment.h"

PACELINE_END_TARGET

namespace paceline::cpu {
namespace {

template <class Inputs, class Runs, Unpack* kUnpack>
ProductKernels tile_kernels() {
  return {amx::kTileHeight, Inputs::tile_bytes, prepare_tile<Inputs>, amx::multiply<Runs, kUnpack>};
}

/// One matrix may mix GGUF's formats, so all of them take the same inputs.
template <int kIndex = 0>
void use_tiles_for_blocks(Kernels& kernels) {
  constexpr auto kType = static_cast<ElementType>(kIndex);
  if constexpr (is_quantised(kType)) {
    constexpr BlockKind kKind(format_of(kType));
    kernels.matrix[kIndex].many_rows = tile_kernels<ByteInputs<avx512::Floats, amx::kTileHeight>,
                                                    amx::BlockRuns<kKind.runs, kKind.minima>,
                                                    unpack_blocks<avx512::Floats, kType>>();
  }
  if constexpr (kIndex + 1 < kElementTypes) use_tiles_for_blocks<kIndex + 1>(kernels);
}

}  // namespace

Kernels amx_kernels() {
  Kernels kernels = avx512_kernels();
  kernels.q8.many_rows = tile_kernels<amx::SpanRuns, amx::SpanRuns,
                                      unpack_spans<avx512::Floats, avx512::VnniQuads, 8>>();
  kernels.q4.many_rows = tile_kernels<amx::SpanRuns, amx::SpanRuns,
                                      unpack_spans<avx512::Floats, avx512::VnniQuads, 4>>();
  use_tiles_for_blocks(kernels);
  kernels.attention[static_cast<int>(KvType::q8)].mix_whole_segment = amx::WholeSegment::mix;
  return kernels;
}

}  // namespace paceline::cpu

#endif
