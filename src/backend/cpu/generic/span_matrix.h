#pragma once

#include "backend/cpu/generic/matrix_product.h"
#include "backend/cpu/generic/panel_product.h"
#include "backend/cpu/generic/span_rounding.h"

namespace paceline::cpu {

/// q8 or q4 weights times inputs quantised to bytes. A span's sum is an exact integer, and spans
/// are added as floats from first to last.
template <class F, template <int> class Quads, int kBits>
struct SpanMatrix : SpanColumn<F, kBits> {
  using Floats = F;
  using I = typename F::Int;
  using Job = TileProduct;
  using Layout = SpanLayout<kBits>;

  static constexpr int kRowStep = 1;
  static constexpr int kInputBlocks = kSpanBlocks;
  static constexpr int kLines = kBits * 2 + 1;  ///< Of the cache, that a block takes at most.

  /// Where 4-bit codes are much quicker to multiply than bytes, grids are applied to the sums.
  static constexpr bool kGridsLast = kBits == 4 && requires { Quads<4>::kSumsInHalves; };

  static std::size_t panel_bytes(int blocks) { return Layout::panel_bytes(blocks); }
  static std::size_t tile_bytes(int blocks) {
    return divide_up(blocks, kSpanBlocks) * sizeof(InputSpan);
  }

  static void put_input(const float* values, const PrepareJob& job, int row, int block) {
    InputSpan& span = reinterpret_cast<InputSpan*>(job.tile)[block / kSpanBlocks];
    const int blocks = job.end_block - block;
    // With a constant size, a span stays in registers.
    if (blocks >= kSpanBlocks)
      return round_input_span<F, kGridsLast>(values, kSpanBlocks, span, row);
    round_input_span<F, kGridsLast>(values, blocks, span, row);
  }

  static void multiply(const TileProduct& job, int rows) {
    in_register_pieces<F, SpanMatrix>(job, rows);
  }

  /// One block of the panel and its inputs, from a piece's first column and row on.
  struct Cursor {
    const std::byte* codes;
    const std::byte* grids;
    const std::int8_t* inputs;
    const std::int16_t* input_sums;
  };

  template <int kRows, int kVectors>
  static void run(const TileProduct& job, int row, int vector) {
    // Where one piece is the whole tile, saying so makes every offset a constant.
    if (F::kRegisterRows == kTileRows) row = 0;
    const int column = kVectors * kLanes == kPanelWidth ? 0 : vector * kLanes;
    // The integer sums take up the registers, so these stay in the first-level cache.
    float* totals = job.sums[row] + column;

    Prefetcher ahead = job.lookahead->take(kRows * kVectors, job.blocks * kLines);
    const std::byte* span = job.panel;
    const auto* inputs = reinterpret_cast<const InputSpan*>(job.tile);
    for (int left = job.blocks; left > 0; left -= kSpanBlocks, span += Layout::kBytes, ++inputs) {
      I sums[kRows][kVectors];
      PACELINE_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        const std::int32_t offset = inputs->offsets[row + i / kVectors];
        sums[i / kVectors][i % kVectors] = kGridsLast ? I::splat(offset) : Quads<8>::start(offset);
      }
      for (int block = 0; block < std::min(left, kSpanBlocks); ++block) {
        const Cursor at = {span + Layout::kCodes + block * Layout::kBlockBytes + 4 * column,
                           span + Layout::kGrids + block * kPanelWidth + column,
                           inputs->values[block][row], inputs->block_sums[block] + row};
        if constexpr (kGridsLast) {
          add_codes(sums, at, ahead);
        } else {
          add_bytes(sums, at, ahead);
        }
      }
      make_opaque(totals);
      PACELINE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const F scales = load_bf16<F>(span + 2 * (column + v * kLanes));
        PACELINE_UNROLL
        for (int r = 0; r < kRows; ++r) {
          float* const total = totals + r * kPanelWidth + v * kLanes;
          const F scale = scales * F::splat(inputs->scales[row + r]);
          fma(to_floats(sums[r][v]), scale, F::load(total)).store(total);
        }
      }
    }
  }

  /// The ByteGrids of 16 columns.
  struct Grids {
    I steps;   ///< In both halves of a lane.
    I lowest;  ///< In all its bytes.

    static Grids load(const std::byte* from) {
      const I bytes = I::load_repeated_bytes(from);
      const I steps = (bytes & I::splat(0x000f'000f)) + I::splat(0x0001'0001);
      const I slack = I::splat((ByteGrid::kWidestStep + 1) * 0x0001'0001) - steps;
      return {steps, multiply_halves(bytes >> 4 & I::splat(0x0f0f'0f0f), slack)};
    }
    I bytes_for(I codes) const { return multiply_halves(codes, steps) + lowest; }
  };

  /// Rewrites spans of q4 as q8.
  static void expand(const std::byte* span, int blocks, std::byte* expanded) {
    using Expanded = SpanLayout<8>;
    for (int left = blocks; left > 0;
         left -= kSpanBlocks, span += Layout::kBytes, expanded += Expanded::kBytes) {
      std::memcpy(expanded, span, Layout::kGrids);
      for (int i = 0; i < std::min(left, kSpanBlocks) * kPanelVectors; ++i) {
        const Grids grids = Grids::load(span + Layout::kGrids + i * kLanes);
        const int block = i / kPanelVectors;
        const std::size_t column = i % kPanelVectors * sizeof(I);
        const std::byte* const from = span + Layout::kCodes + block * Layout::kBlockBytes + column;
        std::byte* const to = expanded + Expanded::kCodes + block * Expanded::kBlockBytes + column;
        PACELINE_UNROLL
        for (int step = 0; step < BlockLayout::kSteps; ++step) {
          grids.bytes_for(load_codes<I, 4>(from, step)).store(to + step * BlockLayout::kStepBytes);
        }
      }
    }
  }

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void add_bytes(I (&sums)[kRows][kVectors], const Cursor& at,
                                               Prefetcher& ahead) {
    Grids grids[kVectors];
    PACELINE_UNROLL
    for (int v = 0; kBits == 4 && v < kVectors; ++v) grids[v] = Grids::load(at.grids + v * kLanes);
    PACELINE_UNROLL
    for (int step = 0; step < BlockLayout::kSteps; ++step) {
      ahead.fetch_for_step<kLines>(step);
      PACELINE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        I bytes = load_codes<I, kBits>(at.codes + 4 * v * kLanes, step);
        if constexpr (kBits == 4) bytes = grids[v].bytes_for(bytes);
        const Quads<8> quads(bytes);
        PACELINE_UNROLL
        for (int r = 0; r < kRows; ++r) {
          sums[r][v] = quads.dot(sums[r][v], at.inputs + r * kInputBlock + 4 * step);
        }
      }
    }
  }

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void add_codes(I (&sums)[kRows][kVectors], const Cursor& at,
                                               Prefetcher& ahead) {
    I halves[kRows][kVectors] = {};
    PACELINE_UNROLL
    for (int step = 0; step < BlockLayout::kSteps; ++step) {
      ahead.fetch_for_step<kLines>(step);
      PACELINE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Quads<4> quads(load_codes<I, 4>(at.codes + 4 * v * kLanes, step));
        PACELINE_UNROLL
        for (int r = 0; r < kRows; ++r) {
          halves[r][v] = quads.dot(halves[r][v], at.inputs + r * kInputBlock + 4 * step);
        }
      }
    }
    PACELINE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Grids grids = Grids::load(at.grids + v * kLanes);
      const I lowest = grids.lowest & I::splat(0xff);
      PACELINE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        sums[r][v] = dot_pairs(dot_pairs(sums[r][v], halves[r][v], grids.steps), lowest,
                               I::splat(at.input_sums[r]));
      }
    }
  }
};

/// Many rows share the work of unpacking q4: a stretch that fits the first-level cache is expanded
/// once, and then meets every tile as q8.
template <class F, template <int> class Quads>
void multiply_q4_rows(const ProductJob& job) {
  using Q4 = SpanMatrix<F, Quads, 4>;
  using Q8 = SpanMatrix<F, Quads, 8>;
  constexpr int kStretchBlocks = 4 * kSpanBlocks;
  if (Q4::kGridsLast || job.rows < 3 * F::kRegisterRows) return multiply_rows<Q4>(job);

  alignas(64) std::byte expanded[SpanLayout<8>::panel_bytes(kStretchBlocks)];
  alignas(64) float sums[kProductRows][kPanelWidth];
  start_rows<F>(job, 0, job.rows, sums);
  for (int block = 0; block < job.blocks; block += kStretchBlocks) {
    const int blocks = std::min(kStretchBlocks, job.blocks - block);
    const std::byte* const stretch = job.panel + Q4::panel_bytes(block);
    Q4::expand(stretch, blocks, expanded);
    Lookahead lookahead(stretch, Q4::panel_bytes(blocks), job.rows * kPanelVectors);
    const std::byte* tile = job.tiles + Q8::tile_bytes(block);
    for (int row = 0; row < job.rows; row += kTileRows, tile += Q8::tile_bytes(job.blocks)) {
      Q8::multiply({tile, expanded, blocks, &lookahead, sums + row},
                   std::min(kTileRows, job.rows - row));
    }
  }
  for (int row = 0; row < job.rows; ++row) finish_row<F>(job, row, sums[row]);
}

}  // namespace paceline::cpu
