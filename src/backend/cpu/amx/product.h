#pragma once

#include "backend/cpu/amx/tiles.h"
#include "backend/cpu/avx512/simd.h"
#include "backend/cpu/generic/byte_inputs.h"
#include "backend/cpu/generic/signed_stretch.h"

// Products of many rows. The tiles make each run's sums, which are the same exact integers that the
// vectors would make, and those are scaled and added up in the same order. So the bits are the
// same.

namespace paceline::cpu::amx {

using avx512::Floats;
using avx512::Ints;

/// The inputs of q8 and q4: a span is one run.
struct SpanRuns {
  using Floats = avx512::Floats;
  struct alignas(64) Block {
    std::int8_t values[kSpanSize / kTileRowBytes][kTileHeight][kTileRowBytes];
    float scales[kTileHeight];
  };
  static constexpr int kInputBlocks = kSpanBlocks;
  static constexpr int kRuns = 1;  ///< In a Block.
  static constexpr int kMinima = 0;

  static std::size_t tile_bytes(int blocks) {
    return divide_up(blocks, kSpanBlocks) * sizeof(Block);
  }

  static void put_input(const float* values, const PrepareJob& job, int row, int block) {
    Block& span = reinterpret_cast<Block*>(job.tile)[block / kSpanBlocks];
    const int blocks = job.end_block - block;
    // With a constant size, a span stays in registers.
    blocks >= kSpanBlocks ? round(values, kSpanSize, span, row)
                          : round(values, blocks * kInputBlock, span, row);
  }

  /// What a short span lacks is 0, so the weights there may be anything.
  [[gnu::always_inline]] static void round(const float* values, int count, Block& span, int row) {
    alignas(64) float rotated[kSpanSize];
    const float greatest = rotate_span<Floats>(values, count, rotated);
    const auto factor = quantising_factor<Floats>(greatest, kByteLimit);
    PACELINE_UNROLL
    for (int i = 0; i < kSpanSize; i += kLanes) {
      (i < count ? quantise(Floats::load(rotated + i), factor) : Ints::splat(0))
          .store_low_bytes(span.values[i / kTileRowBytes][row] + i % kTileRowBytes);
    }
    span.scales[row] = greatest * (1 / kByteLimit);
  }
};

template <int kBlockRuns, int kBlockMinima>
struct BlockRuns : ByteInputs<Floats, kTileHeight> {
  static constexpr int kRuns = kBlockRuns;
  static constexpr int kMinima = kBlockMinima;
};

/// One stretch of a panel, times every tile of a job. A *unit* is one tile and one run. While the
/// vectors add up one unit, the tiles store the next and work out the one after that.
template <class Runs>
class StretchProduct {
 public:
  static constexpr int kRunTerms = Runs::kInputBlocks * kInputBlock / Runs::kRuns;
  static constexpr int kTerms = std::min(kRunTerms, kTileRowBytes);  ///< Of one instruction.

  /// `ahead` is fetched from memory meanwhile.
  static void run(const ProductJob& job, int first_block, int blocks, const Stretch& stretch,
                  std::span<const std::byte> ahead, float (*totals)[kPanelWidth]) {
    const int runs = divide_up(blocks, Runs::kInputBlocks) * Runs::kRuns;
    const int units = divide_up(job.rows, kTileHeight) * runs;
    const std::size_t share = round_up(divide_up(ahead.size(), units), 64);
    const std::size_t tile_bytes = Runs::tile_bytes(job.blocks);
    Unit started{job.tiles + Runs::tile_bytes(first_block)};
    Unit added = started;
    alignas(64) Sums sums[2];
    for (int unit = 0; unit < units + 2; ++unit) {
      if (unit < units) {
        unit % 2 == 0 ? start<0>(started, stretch) : start<2>(started, stretch);
        started.advance(runs, tile_bytes);
        for (std::size_t i = 0; i < share; i += 64) prefetch(ahead.data(), unit * share + i);
      }
      if (unit >= 1 && unit <= units) unit % 2 == 1 ? keep<0>(sums[0]) : keep<2>(sums[1]);
      if (unit < 2) continue;
      add(added, sums[unit % 2], stretch, totals + added.row,
          std::min(kTileHeight, job.rows - added.row));
      if (added.run == 0) fetch_outputs(job, first_block / kStretchBlocks, added.row);
      added.advance(runs, tile_bytes);
    }
  }

 private:
  using Sums = std::int32_t[kTileHeight][kPanelWidth];

  struct Unit {
    const std::byte* tile;
    int row = 0;
    unsigned run = 0;

    const typename Runs::Block& inputs() const {
      return reinterpret_cast<const typename Runs::Block*>(tile)[run / Runs::kRuns];
    }
    void advance(unsigned runs, std::size_t tile_bytes) {
      if (++run < runs) return;
      *this = {tile + tile_bytes, row + kTileHeight};
    }
  };

  /// Each of the first four stretches starts to fetch a quarter of where a tile's rows will go.
  [[gnu::always_inline]] static void fetch_outputs(const ProductJob& job, int stretch, int first) {
    for (int row = first + stretch; stretch < 4 && row < first + kTileHeight; row += 4) {
      const std::size_t offset = sizeof(float) * row * job.output_stride;
      prefetch(job.output, offset);
      if (job.epilogue < Epilogue::silu_gate) prefetch(job.output, offset + sizeof(Floats));
    }
  }

  template <int kSums>
  [[gnu::always_inline]] static void start(const Unit& unit, const Stretch& stretch) {
    const auto* const inputs =
        reinterpret_cast<const std::byte*>(&unit.inputs()) + unit.run % Runs::kRuns * kRunTerms;
    const auto* const codes =
        reinterpret_cast<const std::byte*>(&stretch) + unit.run * kRunTerms * kPanelWidth;
    clear_tile<kSums>();
    clear_tile<kSums + 1>();
    add_terms<kSums, kInputTile>(inputs, codes);
    if constexpr (kRunTerms > kTerms) {
      add_terms<kSums, kInputTile + 1>(inputs + kTileHeight * kTerms, codes + kPanelWidth * kTerms);
    }
  }

  template <int kSums, int kInputs>
  [[gnu::always_inline]] static void add_terms(const std::byte* inputs, const std::byte* codes) {
    load_tile<kInputs>(inputs, kTerms * Runs::kRuns);
    load_tile<kWeightTile>(codes, BlockLayout::kStepBytes);
    multiply_tiles<kSums, kInputs, kWeightTile>();
    load_tile<kWeightTile + 1>(codes + kTileRowBytes, BlockLayout::kStepBytes);
    multiply_tiles<kSums + 1, kInputs, kWeightTile + 1>();
  }

  template <int kSums>
  [[gnu::always_inline]] static void keep(Sums& sums) {
    store_tile<kSums>(sums[0], sizeof sums[0]);
    store_tile<kSums + 1>(sums[0] + kLanes, sizeof sums[0]);
  }

  [[gnu::always_inline]] static void add(const Unit& unit, const Sums& sums, const Stretch& stretch,
                                         float (*totals)[kPanelWidth], int rows) {
    const auto& inputs = unit.inputs();
    const unsigned half = unit.run % Runs::kRuns;
    Floats scales[kPanelVectors];
    Floats minima[kPanelVectors];
    for (int v = 0; v < kPanelVectors; ++v) {
      scales[v] = Floats::load(stretch.scales[unit.run] + v * kLanes);
      if (Runs::kMinima > 0) minima[v] = Floats::load(stretch.minima[unit.run] + v * kLanes);
    }
    PACELINE_UNROLL
    for (int row = 0; row < kTileHeight; ++row) {
      if (row % 4 == 0 && row >= rows) break;
      PACELINE_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        float* const total = totals[row] + v * kLanes;
        Floats x = fma(to_floats(Ints::load(sums[row] + v * kLanes)),
                       scales[v] * Floats::splat(inputs.scales[row]), Floats::load(total));
        if constexpr (Runs::kMinima > 0)
          x = fma(minima[v], Floats::splat(inputs.total(Runs::kMinima, half, row)), x);
        x.store(total);
      }
    }
  }
};

template <class Runs>
void multiply_by_tiles(const ProductJob& job, Unpack* unpack) {
  constexpr std::size_t kLead = 8192;
  const Tiles tiles(StretchProduct<Runs>::kTerms);
  Stretch stretch;
  alignas(64) float totals[kProductRows][kPanelWidth];
  std::memset(totals, 0, round_up(job.rows, 4) * sizeof totals[0]);
  for (int first = 0; first < job.blocks; first += kStretchBlocks) {
    const int blocks = std::min(kStretchBlocks, job.blocks - first);
    const std::span<const std::byte> read = unpack(job, first, blocks, stretch);
    const std::span ahead(read.data() + read.size() / blocks * kStretchBlocks + kLead, read.size());
    StretchProduct<Runs>::run(job, first, blocks, stretch, ahead, totals);
  }
  for (int row = 0; row < job.rows; ++row) finish_row<Floats>(job, row, totals[row]);
}

template <class Runs, Unpack* kUnpack>
void multiply(const ProductJob& job) {
  multiply_by_tiles<Runs>(job, kUnpack);
}

}  // namespace paceline::cpu::amx
