#pragma once

#include "backend/cuda/layout.h"

namespace paceline::cuda {

inline constexpr int kMaxTileStripes = 8;
inline constexpr int kMaxStages = 16;
/// How far the loop over the slices of a small tile is unrolled.
inline constexpr int kSlicesAtOnce = 4;
/// From this many rows on, four warps multiply together (wgmma); below, each alone (mma.sync).
inline constexpr int kWarpgroupRows = 64;

/// How a product is dealt to thread blocks. It changes the speed and never a bit: every output is
/// one chain of tensor-core steps over the inputs in order.
struct Tiling {
  int rows = 0;     ///< In a tile: 8, 16, 32, 64, 128 or 256.
  int stripes = 0;  ///< In a tile, one for each multiplying warp.
  int slices = 0;   ///< In a stage of the ring in shared memory; 1 from kWarpgroupRows on.
  int stages = 0;
  int blocks = 0;
  bool read_once = false;  ///< No two tiles share weights, so the cache need not keep them.

  constexpr int input_bytes() const { return slices * rows * kLineBytes; }
  constexpr int stage_bytes(WeightType type) const {
    return round_up(input_bytes() + stripes * slices * slice_bytes(type), kGroupLines * kLineBytes);
  }
};

Tiling choose_tiling(const MatrixView& weights, int rows, int multiprocessors);

}  // namespace paceline::cuda
