#pragma once

#include "backend/cpu/generic/signed_stretch.h"
#include "backend/cpu/neon/simd.h"

// Products of many rows with smmla, which multiplies two rows by two columns over eight terms. It
// makes the same exact sums as sdot, from the same tiles of inputs, so the bits are the same.
//
// This has run only under emulation, and its speed is unmeasured.

namespace paceline::cpu::neon {

/// What a run's sums are scaled by, and where its inputs are, for q8 and q4.
struct SpanRuns {
  using Block = InputSpan;
  static constexpr int kBlocks = kSpanBlocks;  ///< In one Block.
  static constexpr int kRuns = 1;
  static constexpr int kMinima = 0;
};

template <int kBlockRuns, int kBlockMinima>
struct BlockRuns {
  using Block = InputBlock;
  static constexpr int kBlocks = 1;
  static constexpr int kRuns = kBlockRuns;
  static constexpr int kMinima = kBlockMinima;
};

/// One tile, times eight columns of a stretch.
template <class Runs>
class PairProduct {
 public:
  static constexpr int kColumns = 8;

  static void run(const typename Runs::Block* inputs, const Stretch& stretch, int blocks,
                  int column, float (*totals)[kPanelWidth]) {
    constexpr int kRunTerms = Runs::kBlocks * kInputBlock / Runs::kRuns;
    for (int run = 0; run * kRunTerms < blocks * kInputBlock; ++run) {
      const auto& own = inputs[run / Runs::kRuns];
      Sums sums = {};
      const int end = std::min((run + 1) * kRunTerms, blocks * kInputBlock);
      for (int term = run * kRunTerms; term < end; term += 8) {
        const int block = term / kInputBlock;
        const auto* const values = reinterpret_cast<const std::int8_t*>(&own) +
                                   block % Runs::kBlocks * kTileRows * kInputBlock;
        add_terms(sums, values + term % kInputBlock,
                  stretch.codes[block][term % kInputBlock / 4] + 4 * column);
      }
      add_run(sums, own, stretch, run, column, totals);
    }
  }

 private:
  /// Each has two columns of one row, and then of the next.
  using Sums = int32x4_t[kTileRows / 2][kColumns / 2];

  [[gnu::always_inline]] static void add_terms(Sums& sums, const std::int8_t* values,
                                               const std::byte* codes) {
    int32x4_t pairs[kColumns / 2];
    PACELINE_UNROLL
    for (int i = 0; i < kColumns / 4; ++i) {
      const auto* const words = reinterpret_cast<const std::int32_t*>(codes) + 4 * i;
      pairs[2 * i] = vzip1q_s32(vld1q_s32(words), vld1q_s32(words + kPanelWidth));
      pairs[2 * i + 1] = vzip2q_s32(vld1q_s32(words), vld1q_s32(words + kPanelWidth));
    }
    PACELINE_UNROLL
    for (int r = 0; r < kTileRows / 2; ++r) {
      const std::int8_t* const row = values + 2 * r * kInputBlock;
      const int8x16_t rows = vcombine_s8(vld1_s8(row), vld1_s8(row + kInputBlock));
      PACELINE_UNROLL
      for (int c = 0; c < kColumns / 2; ++c) {
        // As assembly, so that the compiler may use nothing else beyond ARMv8.0.
        asm(".arch armv8.2-a+dotprod+i8mm\nsmmla %0.4s, %1.16b, %2.16b"
            : "+w"(sums[r][c])
            : "w"(rows), "w"(pairs[c]));
      }
    }
  }

  [[gnu::always_inline]] static void add_run(const Sums& sums, const typename Runs::Block& inputs,
                                             const Stretch& stretch, int run, int column,
                                             float (*totals)[kPanelWidth]) {
    PACELINE_UNROLL
    for (int row = 0; row < kTileRows; ++row) {
      PACELINE_UNROLL
      for (int i = 0; i < kColumns / 4; ++i) {
        const int64x2_t left = vreinterpretq_s64_s32(sums[row / 2][2 * i]);
        const int64x2_t right = vreinterpretq_s64_s32(sums[row / 2][2 * i + 1]);
        const int32x4_t exact =
            vreinterpretq_s32_s64(row % 2 == 0 ? vzip1q_s64(left, right) : vzip2q_s64(left, right));
        const int first = column + 4 * i;
        float32x4_t x =
            vfmaq_f32(vld1q_f32(totals[row] + first), vcvtq_f32_s32(exact),
                      vmulq_n_f32(vld1q_f32(stretch.scales[run] + first), inputs.scales[row]));
        if constexpr (Runs::kMinima > 0) {
          x = vfmaq_n_f32(x, vld1q_f32(stretch.minima[run] + first),
                          inputs.total(Runs::kMinima, run % Runs::kRuns, row));
        }
        vst1q_f32(totals[row] + first, x);
      }
    }
  }
};

template <class Runs, Unpack* kUnpack>
void multiply_by_pairs(const ProductJob& job) {
  const int tile_blocks = divide_up(job.blocks, Runs::kBlocks);
  const auto* const inputs = reinterpret_cast<const typename Runs::Block*>(job.tiles);
  const int tiles = divide_up(job.rows, kTileRows);
  Stretch stretch;
  alignas(64) float totals[kProductRows][kPanelWidth];
  start_rows<Floats>(job, 0, tiles * kTileRows, totals);
  for (int first = 0; first < job.blocks; first += kStretchBlocks) {
    const int blocks = std::min(kStretchBlocks, job.blocks - first);
    const std::span<const std::byte> read = kUnpack(job, first, blocks, stretch);
    std::size_t fetched = 0;
    for (int tile = 0; tile < tiles; ++tile) {
      for (; fetched < read.size() * (tile + 1) / tiles; fetched += 64)
        prefetch(read.data(), read.size() + fetched);
      for (int column = 0; column < kPanelWidth; column += PairProduct<Runs>::kColumns) {
        PairProduct<Runs>::run(inputs + tile * tile_blocks + first / Runs::kBlocks, stretch, blocks,
                               column, totals + tile * kTileRows);
      }
    }
  }
  for (int row = 0; row < job.rows; ++row) finish_row<Floats>(job, row, totals[row]);
}

}  // namespace paceline::cpu::neon
