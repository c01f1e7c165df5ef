#pragma once

#include "backend/cpu/generic/span_matrix.h"
#include "backend/cpu/generic/unpacked_blocks.h"

// Units that multiply whole matrices take any format as signed bytes, which need no offset.

namespace paceline::cpu {

template <int kBias>
struct WithoutBias {
  template <class I>
  static I of(I codes) {
    return subtract_from_bytes(codes, kBias);
  }
};

/// Fills a stretch with some blocks of the panel, and returns the bytes that it read.
using Unpack = std::span<const std::byte>(const ProductJob& job, int first, int blocks,
                                          Stretch& stretch);

template <class F, template <int> class Quads, int kBits>
std::span<const std::byte> unpack_spans(const ProductJob& job, int first, int blocks,
                                        Stretch& stretch) {
  using I = typename F::Int;
  using Layout = SpanLayout<kBits>;
  using Grids = typename SpanMatrix<F, Quads, kBits>::Grids;
  const std::byte* const start = job.panel + Layout::panel_bytes(first);
  for (int block = 0; block < blocks; ++block) {
    const std::byte* const span = start + block / kSpanBlocks * Layout::kBytes;
    const int own = block % kSpanBlocks;
    for (int column = 0; column < kPanelWidth; column += kLanes) {
      if (own == 0)
        load_bf16<F>(span + 2 * column).store(stretch.scales[block / kSpanBlocks] + column);
      const Grids grids = Grids::load(span + Layout::kGrids + own * kPanelWidth + column);
      const std::byte* const codes = span + Layout::kCodes + own * Layout::kBlockBytes + 4 * column;
      PACELINE_UNROLL
      for (int step = 0; step < BlockLayout::kSteps; ++step) {
        const I stored = load_codes<I, kBits>(codes, step);
        WithoutBias<InputBlock::kBias>::of(kBits == 4 ? grids.bytes_for(stored) : stored)
            .store(stretch.codes[block][step] + 4 * column);
      }
    }
  }
  return {start, Layout::panel_bytes(blocks)};
}

template <class F, ElementType kType>
std::span<const std::byte> unpack_blocks(const ProductJob& job, int first, int blocks,
                                         Stretch& stretch) {
  BlockReader<F, kType> reader(job.panel, job.blocks, 0, first);
  const std::byte* const start = reader.place();
  stretch.fill<WithoutBias<format_of(kType).bias>>(reader, blocks);
  return {start, reader.place()};
}

}  // namespace paceline::cpu
