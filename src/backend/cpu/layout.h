#pragma once

#include <cstddef>
#include <cstdint>

#include "base/batch.h"

// How weights, inputs, keys and values lie in memory. It is the same for every instruction set.
//
// Everything that gets multiplied is kept as *panels* of 32 columns. A product runs down a panel,
// and at each *step* multiplies one 32-bit word of each input row with 32 columns at once. A word
// holds one float, two 16-bit numbers or four bytes, so that many terms of a column lie together.

namespace paceline::cpu {

/// Sums are always taken over this many lanes, whatever the width of a register.
inline constexpr int kLanes = 16;
inline constexpr int kPanelWidth = 32;
/// The most rows that go through a panel together.
inline constexpr int kTileRows = 8;
/// Inputs are padded with zeros to whole blocks, and at q8 a block shares one scale.
inline constexpr int kInputBlock = 32;
inline constexpr int kMaxHeadSize = 256;
/// Attention is summed in runs of this many positions, counted from the sequence's start.
inline constexpr int kSegmentTokens = 256;

/// Where term `term` of column `column` lies in a panel whose words hold `pack` terms.
constexpr int panel_index(int term, int column, int pack) {
  return (term / pack * kPanelWidth + column) * pack + term % pack;
}

/// One block of a q8 panel. Values are stored plus 128, since vpdpbusd wants one side unsigned.
struct alignas(64) WeightBlock {
  static constexpr int kSteps = kInputBlock / 4;
  static constexpr int kBias = 128;

  std::uint8_t values[kSteps][kPanelWidth][4];
  std::uint16_t scales[kPanelWidth];  ///< f16.
};

/// One block of a tile of quantised input rows.
struct alignas(64) InputBlock {
  std::int8_t values[kTileRows][kInputBlock];
  float scales[kTileRows];
  std::int32_t offsets[kTileRows];  ///< What cancels the weights' bias: -128 times the row's sum.
};

constexpr std::size_t panel_bytes(WeightType type, int blocks) {
  constexpr std::size_t kWeights = std::size_t{kInputBlock} * kPanelWidth;
  if (type == WeightType::q8) return blocks * sizeof(WeightBlock);
  return blocks * kWeights * (type == WeightType::f32 ? 4 : 2);
}

/// Float inputs are plain rows, one after the other.
constexpr std::size_t input_tile_bytes(WeightType type, int blocks) {
  constexpr std::size_t kInputs = std::size_t{kInputBlock} * kTileRows;
  if (type == WeightType::q8) return blocks * sizeof(InputBlock);
  return blocks * kInputs * (type == WeightType::f32 ? 4 : 2);
}

/// At q8, each token has a scale for its key and one for its value.
struct KvScales {
  float keys[kBlockTokens];
  float values[kBlockTokens];
};

/// One head of one layer, across the blocks of the pool.
///
/// In a block, the keys are one panel whose columns are tokens. The values follow, as panels whose
/// terms are tokens. So scoring and mixing are the same kind of product.
struct HeadCache {
  std::byte* first = nullptr;
  std::size_t block_stride = 0;
  std::size_t keys_bytes = 0;
  int size = 0;   ///< The model's head size.
  int width = 0;  ///< That, padded with zeros to whole panels.

  std::byte* keys(BlockId block) const { return first + block * block_stride; }
  std::byte* values(BlockId block) const { return keys(block) + keys_bytes; }
  KvScales& scales(BlockId block) const {
    return *reinterpret_cast<KvScales*>(values(block) + keys_bytes);
  }
  /// At q8, heads are transformed in runs of the greatest power of two that divides `width`.
  int spread_run() const { return width & -width; }

  static constexpr int key_index(int token, int element, int pack) {
    return panel_index(element, token, pack);
  }
  static constexpr int value_index(int token, int element, int pack) {
    return element / kPanelWidth * kPanelWidth * kBlockTokens +
           panel_index(token, element % kPanelWidth, pack);
  }
};

static_assert(kBlockTokens == kPanelWidth);

}  // namespace paceline::cpu
