#pragma once

#include "backend/cpu/generic/byte_inputs.h"
#include "backend/cpu/generic/matrix_product.h"
#include "backend/cpu/generic/panel_product.h"
#include "backend/cpu/generic/unpacked_blocks.h"

namespace paceline::cpu {

/// GGUF's formats times inputs quantised to bytes. Codes are unpacked without loss, so a run's sum
/// is an exact integer, and runs are added as floats from first to last.
template <class F, template <int> class AnyQuads, class Reader>
struct BlockProduct {
  using I = typename F::Int;
  using Job = TileProduct;
  static constexpr BlockKind kKind = Reader::kKind;
  using Quads = AnyQuads<kKind.bits>;

  /// There are many formats, and half the kernels will do.
  static constexpr int kRowStep = 2;
  static constexpr int kRunSteps = BlockLayout::kSteps / kKind.runs;
  static constexpr int kStepsAtOnce = requires { requires Quads::kTakesTwoSteps; }
  ? 2 : 1;

  /// What cancels the codes' bias in one run.
  static std::int32_t offset_of(const InputBlock& inputs, int row, int run) {
    const std::int32_t first =
        kKind.runs == 1 ? inputs.offsets[row] : inputs.first_half_offsets[row];
    // In 64 bits, because a borrowed row may hold anything.
    const auto offset =
        static_cast<std::int32_t>(run == 0 ? first : std::int64_t{inputs.offsets[row]} - first);
    constexpr int kShift = std::countr_zero(0U + InputBlock::kBias / std::max(kKind.bias, 1));
    return kKind.bias == 0 ? 0 : offset >> kShift;
  }

  template <int kRows, int kVectors>
  static void run(const TileProduct& job, int row, int vector) {
    // Where one piece is the whole tile, saying so makes every offset a constant.
    if (F::kRegisterRows == kTileRows) row = 0;
    const int column = kVectors * kLanes == kPanelWidth ? 0 : vector * kLanes;
    // The integer sums take up the registers, so these stay in the first-level cache.
    float* const totals = job.sums[row] + column;

    Reader reader(job.panel, job.blocks, column);
    const auto* inputs = reinterpret_cast<const InputBlock*>(job.tile);
    Prefetcher ahead = job.lookahead->take(kRows * kVectors, job.blocks * Reader::kLines);

    for (const InputBlock* const end = inputs + job.blocks; inputs != end;
         ++inputs, reader.next()) {
      PACELINE_UNROLL
      for (int run = 0; run < kKind.runs; ++run) {
        I sums[kRows][kVectors];
        PACELINE_UNROLL
        for (int i = 0; i < kRows * kVectors; ++i) {
          sums[i / kVectors][i % kVectors] =
              Quads::start(offset_of(*inputs, row + i / kVectors, run));
        }
        I kept[kVectors] = {};
        PACELINE_UNROLL
        for (int step = run * kRunSteps; step < (run + 1) * kRunSteps; step += kStepsAtOnce) {
          ahead.fetch_for_step<Reader::kLines>(step);
          if constexpr (kStepsAtOnce == 2) ahead.fetch_for_step<Reader::kLines>(step + 1);
          const std::int8_t* const values =
              reinterpret_cast<const std::int8_t*>(inputs) + row * kInputBlock + 4 * step;
          PACELINE_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            const Quads quads(reader.bytes(step, v, kept[v]));
            if constexpr (kStepsAtOnce == 2) {
              const Quads next(reader.bytes(step + 1, v, kept[v]));
              PACELINE_UNROLL
              for (int r = 0; r < kRows; ++r)
                sums[r][v] = quads.dot_with_next(sums[r][v], next, values + r * kInputBlock);
            } else {
              PACELINE_UNROLL
              for (int r = 0; r < kRows; ++r)
                sums[r][v] = quads.dot(sums[r][v], values + r * kInputBlock);
            }
          }
        }
        add_run(totals, sums, reader, *inputs, row, run);
      }
    }
  }

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void add_run(float* totals, const I (&sums)[kRows][kVectors],
                                             const Reader& reader, const InputBlock& inputs,
                                             int row, int run) {
    PACELINE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const F scales = reader.scales(run, v);
      const F minima = kKind.minima > 0 ? reader.minima(run, v) : scales;
      PACELINE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        float* const total = totals + r * kPanelWidth + v * kLanes;
        const I exact = Quads::finish(sums[r][v], offset_of(inputs, row + r, run));
        F x = fma(to_floats(exact), scales * F::splat(inputs.scales[row + r]), F::load(total));
        if constexpr (kKind.minima > 0)
          x = fma(minima, F::splat(inputs.total(kKind.minima, run, row + r)), x);
        x.store(total);
      }
    }
  }
};

template <class F, template <int> class Quads, ElementType kType>
struct BlockMatrix : ByteInputs<F> {
  using Reader = BlockReader<F, kType>;
  using Direct = BlockProduct<F, Quads, Reader>;
  static constexpr int kRowStep = Direct::kRowStep;
  /// A codebook takes so long to look through that even a few rows should share the work.
  static constexpr bool kIsCostly = Reader::kFormat.codebook > 0;

  static std::size_t panel_bytes(int blocks) { return Reader::kLayout.panel_bytes(blocks); }

  static constexpr auto pack = nullptr;
  static void unpack(const std::byte* panel, int blocks, int column, float* weights) {
    unpack_column(kType, panel, blocks, column, weights);
  }

  static void multiply(const TileProduct& job, int rows) {
    in_register_pieces<F, Direct, kIsCostly ? 2 : F::kRegisterRows>(job, rows);
  }

  static void multiply_any(const ProductJob& job) {
    if constexpr (Reader::kFormat.bits < 8) {
      if (job.rows >= (kIsCostly ? 3 : 3 * kTileRows)) return multiply_unpacked(job);
    }
    multiply_rows<BlockMatrix>(job);
  }

  struct Unchanged {
    static typename F::Int of(typename F::Int codes) { return codes; }
  };

  /// Goes down the panel in stretches, each of which is unpacked once and meets every tile.
  static void multiply_unpacked(const ProductJob& job) {
    using Product = BlockProduct<F, Quads, UnpackedReader<F, Reader::kKind>>;
    const int rows = round_up(job.rows, F::kRegisterRows);
    Stretch stretch;
    alignas(64) float sums[kProductRows][kPanelWidth];
    start_rows<F>(job, 0, rows, sums);
    Reader reader(job.panel, job.blocks, 0);
    for (int block = 0; block < job.blocks; block += kStretchBlocks) {
      const int blocks = std::min(kStretchBlocks, job.blocks - block);
      Lookahead lookahead(reader.place(), blocks * Reader::kLayout.size, rows * kPanelVectors);
      stretch.fill<Unchanged>(reader, blocks);
      for (int row = 0; row < rows; row += F::kRegisterRows) {
        const int tile = row / kTileRows;
        const TileProduct piece{job.tiles + BlockMatrix::tile_bytes(tile * job.blocks + block),
                                reinterpret_cast<const std::byte*>(&stretch), blocks, &lookahead,
                                sums + tile * kTileRows};
        for (int vector = 0; vector < kPanelVectors; vector += F::kRegisterVectors) {
          Product::template run<F::kRegisterRows, F::kRegisterVectors>(piece, row % kTileRows,
                                                                       vector);
        }
      }
    }
    for (int row = 0; row < job.rows; ++row) finish_row<F>(job, row, sums[row]);
  }
};

}  // namespace paceline::cpu
