#pragma once

#include "backend/cpu/layout.h"

// Paceline's own q8 and q4, which are made from floats at load.
//
// A scale costs a product three instructions, and a block's bytes only eight. So here four blocks,
// a *span*, share one scale. To keep an outlier from setting that scale for all the rest, each span
// of weights and of inputs is first rotated, which changes no dot product.

namespace paceline::cpu {

inline constexpr int kSpanBlocks = 4;
inline constexpr int kSpanSize = kSpanBlocks * kInputBlock;

/// One span of a panel: a bf16 scale for each column, at 4 bits a ByteGrid for each block and
/// column, and then the blocks' codes as in BlockLayout. A row's last span may have fewer blocks.
template <int kBits>
struct SpanLayout {
  static constexpr std::size_t kGrids = 2 * kPanelWidth;
  static constexpr std::size_t kCodes = kGrids + (kBits == 4 ? kSpanBlocks * kPanelWidth : 0);
  static constexpr std::size_t kBlockBytes = kBits * BlockLayout::kStepBytes;
  static constexpr std::size_t kBytes = kCodes + kSpanBlocks * kBlockBytes;

  static constexpr std::size_t panel_bytes(int blocks) {
    return divide_up(blocks, kSpanBlocks) * kCodes + blocks * kBlockBytes;
  }
};

/// Sixteen evenly spaced bytes, which a block's 4-bit codes choose from. So q4 is q8 with fewer
/// values, and has the same arithmetic. `place` slides the grid from 0 up to where it ends at 255.
struct ByteGrid {
  static constexpr int kWidestStep = 16;

  int step;   ///< From 1 to kWidestStep.
  int place;  ///< From 0 to 15.

  static constexpr ByteGrid from_byte(std::uint8_t byte) { return {byte % 16 + 1, byte / 16}; }
  constexpr std::uint8_t as_byte() const { return place * 16 + step - 1; }
  constexpr int lowest() const { return place * (kWidestStep + 1 - step); }
};

/// One span of a tile of quantised input rows.
struct alignas(64) InputSpan {
  std::int8_t values[kSpanBlocks][kTileRows][kInputBlock];
  float scales[kTileRows];
  std::int32_t offsets[kTileRows];  ///< What cancels the weights' bias, as in InputBlock.
};

/// For grids that are applied to a block's sum.
struct SummedInputSpan : InputSpan {
  std::int16_t block_sums[kSpanBlocks][kTileRows];
};

/// Without VNNI, products of bytes have room for only one sign. `values` holds magnitudes. XOR
/// with a flip takes the bias off a weight w, and makes it -w - 1 where the input is negative.
/// `offsets` makes up for those ones.
struct SplitInputSpan : InputSpan {
  std::int8_t flips[kSpanBlocks][kTileRows][kInputBlock];
};

}  // namespace paceline::cpu
