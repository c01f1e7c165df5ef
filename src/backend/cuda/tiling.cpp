#include "backend/cuda/tiling.h"

#include <algorithm>
#include <limits>

namespace paceline::cuda {
namespace {

constexpr int kStageBytes = 40 * 1024;
constexpr int kSmallRingBytes = 160 * 1024;
constexpr int kLargeRingBytes = 224 * 1024;

int tile_count(const Tiling& tiling, const MatrixView& weights, int rows) {
  return divide_up(weights.stripes(), tiling.stripes) * divide_up(rows, tiling.rows);
}

/// Roughly the clock cycles that one slice of one tile takes.
int slice_cycles(const Tiling& tiling, WeightType type) {
  constexpr int kLoadedBytesPerCycle = 40;
  constexpr int kChainCycles = 100;  // Four tensor-core steps, each waiting for the one before.
  const int loading =
      (tiling.stripes * slice_bytes(type) + tiling.rows * kLineBytes) / kLoadedBytesPerCycle;
  const int loading_or_chain = std::max(loading, kChainCycles + tiling.rows * 2);
  // The tensor cores of a multiprocessor take four stripes at once.
  const int multiplying =
      divide_up(tiling.stripes, 4) * tiling.rows * (tiling.rows >= kWarpgroupRows ? 2 : 4);
  return std::max(loading_or_chain, multiplying);
}

}  // namespace

Tiling choose_tiling(const MatrixView& weights, int rows, int multiprocessors) {
  Tiling best;
  int least_cycles = std::numeric_limits<int>::max();
  for (const int tile_rows : {8, 16, 32, 64, 128, 256}) {
    const int step = tile_rows >= kWarpgroupRows ? 4 : 1;
    for (int stripes = step; stripes <= kMaxTileStripes; stripes += step) {
      const Tiling tiling{.rows = tile_rows, .stripes = stripes};
      const int waves = divide_up(tile_count(tiling, weights, rows), multiprocessors);
      const int cycles = waves * slice_cycles(tiling, weights.type);
      if (cycles < least_cycles) {
        least_cycles = cycles;
        best = tiling;
      }
    }
    if (tile_rows >= rows) break;
  }

  // Small tiles leave shared memory for attention to start beside them. Their stages hold many
  // slices, as each costs the warps a wait.
  const bool small = best.rows < kWarpgroupRows;
  best.slices = 1;
  if (small) {
    best.slices = std::clamp(kStageBytes / best.stage_bytes(weights.type), 1, weights.slices());
    if (best.slices > kSlicesAtOnce) best.slices -= best.slices % kSlicesAtOnce;
  }
  const int ring_bytes = small ? kSmallRingBytes : kLargeRingBytes;
  best.stages = std::min(ring_bytes / best.stage_bytes(weights.type), kMaxStages);
  best.blocks = std::min(tile_count(best, weights, rows), multiprocessors);
  best.read_once = rows <= best.rows;
  return best;
}

}  // namespace paceline::cuda
