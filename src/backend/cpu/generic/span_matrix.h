#pragma once

#include "backend/cpu/generic/matrix_product.h"
#include "backend/cpu/generic/panel_product.h"
#include "backend/cpu/generic/span_rounding.h"

namespace paceline::cpu {

/// One step of a block's codes, a byte each.
template <class I, int kBits>
[[gnu::always_inline]] inline I load_codes(const std::byte* block, int step) {
  if constexpr (kBits == 8) return I::load(block + step * BlockLayout::kStepBytes);
  const I nibbles = I::load(block + step / 2 * BlockLayout::kStepBytes);
  return (step % 2 == 0 ? nibbles : nibbles >> 4) & I::splat(0x0f0f0f0f);
}

/// q8 or q4 weights times inputs quantised to bytes. A span's sum is an exact integer, and spans
/// are added as floats from first to last. At least `kPasses` pieces share the prefetching.
template <class F, template <int> class Quads, int kBits, int kPasses = 1>
struct SpanMatrix : SpanColumn<F, kBits> {
  using Floats = F;
  using I = typename F::Int;
  using Job = TileProduct;
  using Layout = SpanLayout<kBits>;

  static constexpr int kRowStep = 1;
  static constexpr int kInputBlocks = kSpanBlocks;
  /// The most cache lines that a piece fetches during one block.
  static constexpr int kLines = divide_up(kBits * 2 + 1, kPasses);

  /// Where 4-bit codes are much quicker to multiply than bytes, grids are applied to the sums.
  static constexpr bool kGridsLast = kBits == 4 && requires { Quads<4>::kSumsInHalves; };
  static constexpr bool kSplit = kBits == 8 && requires { Quads<8>::dot_split; };
  /// A split input takes two loads and a weight needs no work. So where registers are too few for a
  /// whole tile, pieces are wide, not tall.
  static constexpr bool kFlatPieces = kSplit && F::kRegisterRows < kTileRows;
  using Inputs = std::conditional_t<kGridsLast, SummedInputSpan,
                                    std::conditional_t<kSplit, SplitInputSpan, InputSpan>>;

  static std::size_t panel_bytes(int blocks) { return Layout::panel_bytes(blocks); }
  static std::size_t tile_bytes(int blocks) {
    return divide_up(blocks, kSpanBlocks) * sizeof(Inputs);
  }

  static void put_input(const float* values, const PrepareJob& job, int row, int block) {
    Inputs& span = reinterpret_cast<Inputs*>(job.tile)[block / kSpanBlocks];
    const int blocks = job.end_block - block;
    // With a constant size, a span stays in registers.
    if (blocks >= kSpanBlocks) return round_input_span<F>(values, kSpanBlocks, span, row);
    round_input_span<F>(values, blocks, span, row);
  }

  static void multiply(const TileProduct& job, int rows) {
    in_register_pieces<F, SpanMatrix, F::kRegisterRows / (kFlatPieces ? 2 : 1)>(job, rows);
  }

  /// One block of the panel and its inputs, from a piece's first column and row on.
  struct Cursor {
    const std::byte* codes;
    const std::byte* grids;
    const Inputs* inputs;
    int block;
    int row;

    const std::int8_t* values(int r, int step) const {
      return inputs->values[block][row] + (r * kInputBlock + 4 * step);
    }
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
    const auto* inputs = reinterpret_cast<const Inputs*>(job.tile);
    for (int left = job.blocks; left > 0; left -= kSpanBlocks, span += Layout::kBytes, ++inputs) {
      I sums[kRows][kVectors];
      PACELINE_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        const std::int32_t offset = inputs->offsets[row + i / kVectors];
        sums[i / kVectors][i % kVectors] =
            kGridsLast || kSplit ? I::splat(offset) : Quads<8>::start(offset);
      }
      for (int block = 0; block < std::min(left, kSpanBlocks); ++block) {
        const Cursor at = {span + Layout::kCodes + block * Layout::kBlockBytes + 4 * column,
                           span + Layout::kGrids + block * kPanelWidth + column, inputs, block,
                           row};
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
        PACELINE_UNROLL
        for (int r = 0; r < kRows; ++r) {
          if constexpr (kSplit) {
            const std::int8_t* const flips =
                at.inputs->flips[at.block][at.row] + (r * kInputBlock + 4 * step);
            sums[r][v] = Quads<8>::dot_split(sums[r][v], bytes, at.values(r, step), flips);
          } else {
            sums[r][v] = Quads<8>(bytes).dot(sums[r][v], at.values(r, step));
          }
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
          halves[r][v] = quads.dot(halves[r][v], at.values(r, step));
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
                               I::splat(at.inputs->block_sums[at.block][at.row + r]));
      }
    }
  }
};

/// Goes down a panel in stretches that fit the first-level cache, each of which meets every tile.
/// A stretch of q4 is expanded to q8 first, so that the rows share that work.
template <class Stored, class Q8>
void multiply_by_stretches(const ProductJob& job) {
  using F = typename Q8::Floats;
  constexpr int kLongStretch = 4 * kSpanBlocks;
  alignas(64) std::byte expanded[SpanLayout<8>::panel_bytes(kLongStretch)];
  alignas(64) float sums[kProductRows][kPanelWidth];
  start_rows<F>(job, 0, job.rows, sums);
  for (int block = 0; block < job.blocks; block += kLongStretch) {
    const int blocks = std::min(kLongStretch, job.blocks - block);
    const std::byte* stretch = job.panel + Stored::panel_bytes(block);
    Lookahead lookahead(stretch, Stored::panel_bytes(blocks), job.rows * kPanelVectors);
    if constexpr (!std::is_same_v<Stored, Q8>) {
      Stored::expand(stretch, blocks, expanded);
      stretch = expanded;
    }
    const std::byte* tile = job.tiles + Q8::tile_bytes(block);
    for (int row = 0; row < job.rows; row += kTileRows, tile += Q8::tile_bytes(job.blocks)) {
      Q8::multiply({tile, stretch, blocks, &lookahead, sums + row},
                   std::min(kTileRows, job.rows - row));
    }
  }
  for (int row = 0; row < job.rows; ++row) finish_row<F>(job, row, sums[row]);
}

template <class F, template <int> class Quads, int kBits>
void multiply_spans(const ProductJob& job) {
  using Matrix = SpanMatrix<F, Quads, kBits>;
  if constexpr (Matrix::kFlatPieces) {
    // Pieces of two rows would read faster than the second-level cache delivers.
    using WholeTiles = SpanMatrix<F, Quads, kBits, kTileRows / 2>;
    if (job.rows >= kTileRows) return multiply_by_stretches<WholeTiles, WholeTiles>(job);
    if (job.rows > 2) return multiply_by_stretches<Matrix, Matrix>(job);
  } else if constexpr (kBits == 4 && !Matrix::kGridsLast) {
    if (job.rows >= 3 * F::kRegisterRows)
      return multiply_by_stretches<Matrix, SpanMatrix<F, Quads, 8>>(job);
  }
  multiply_rows<Matrix>(job);
}

}  // namespace paceline::cpu
