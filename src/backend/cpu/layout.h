#pragma once

#include <cstddef>
#include <cstdint>

#include "base/batch.h"
#include "base/coded_block.h"
#include "base/numbers.h"

// How weights, inputs, keys and values lie in memory. It is the same for every instruction set.
//
// Everything that gets multiplied is kept as *panels* of 32 columns. A product runs down a panel,
// and at each *step* multiplies one 32-bit word of each input row with 32 columns at once. A word
// holds one float, two 16-bit numbers or four bytes, so that many terms of a column lie together.

namespace paceline::cpu {

/// Sums are always taken over this many lanes, whatever the width of a register.
inline constexpr int kLanes = 16;
inline constexpr int kPanelWidth = 32;
inline constexpr int kPanelVectors = kPanelWidth / kLanes;
/// The most rows that go through a panel together in vector registers.
inline constexpr int kTileRows = 8;
/// Inputs are padded with zeros to whole blocks, and a quantised block shares one scale.
inline constexpr int kInputBlock = CodedBlock::kSize;
inline constexpr int kMaxHeadSize = 576;
/// Attention is summed in runs of this many positions, counted from the sequence's start.
inline constexpr int kSegmentTokens = 256;

/// Where term `term` of column `column` lies in a panel whose words hold `pack` terms.
constexpr int panel_index(int term, int column, int pack) {
  return (term / pack * kPanelWidth + column) * pack + term % pack;
}

/// A panel of one of GGUF's formats: the scales that groups of blocks share, and then the blocks.
///
/// A block has 8 steps of 4 codes for each column. Codes of 8 bits take a step each. Narrower codes
/// lie two or four steps together, from the low bits up, with any further bits after all of those.
/// Then come the columns' scales and minima: f16, exponents, or multiples of the group's. Where
/// each half has a minimum, it is the high nibble of the half's multiplier.
///
/// With a codebook, the steps hold the low bytes of the entries, and one more step has the signs:
/// that of step s is bit s / 2 of nibble s % 2. A byte for each column has the entries' further
/// bits, if there are any, and another the halves' multipliers 2n + 1, as nibbles n.
struct BlockLayout {
  static constexpr int kSteps = kInputBlock / 4;
  static constexpr int kStepBytes = kPanelWidth * 4;

  int low_bits;   ///< How many of a code's lie together.
  int high_bits;  ///< Or the signs.
  int high_entries;
  int scale_bytes;  ///< Of one column's scale or multiplier.
  int scales;
  int minima;
  int size;
  int group_size;

  constexpr explicit BlockLayout(const ElementFormat& format)
      : low_bits(format.bits == 8   ? 8
                 : format.bits >= 4 ? 4
                                    : 2),
        high_bits(kStepBytes * (format.codebook > 0 ? format.entries() / 4 : low_bits)),
        high_entries(high_bits + kStepBytes * (format.codebook > 0 ? 1 : format.bits - low_bits)),
        scale_bytes(format.multipliers > 0 || format.has_exponent() ? 1 : 2),
        scales(high_entries + (format.codebook > 256 ? kPanelWidth : 0)),
        minima(scales + kPanelWidth * scale_bytes *
                            (format.multipliers == 2 && format.codebook == 0 ? 2 : 1)),
        size(minima + (format.minima() == 1 ? kPanelWidth * scale_bytes : 0)),
        group_size(format.multipliers > 0 ? 2 * kPanelWidth * (format.minimum ? 2 : 1) : 0) {}

  constexpr std::size_t first_block(std::size_t blocks) const {
    return divide_up(blocks, CodedBlock::kGroup) * group_size;
  }
  constexpr std::size_t panel_bytes(std::size_t blocks) const {
    return round_up(first_block(blocks) + blocks * size, 64);
  }
};

/// One block of a tile of quantised input rows.
template <int kRows>
struct alignas(64) InputBlockOf {
  /// Codes are unsigned, as vpdpbusd wants them. The largest bias that makes them so is this.
  static constexpr int kBias = 128;

  std::int8_t values[kRows][kInputBlock];
  float scales[kRows];
  std::int32_t offsets[kRows];             ///< What cancels that bias: -128 times the sum.
  std::int32_t first_half_offsets[kRows];  ///< The same for the first 16 values.
  float totals[3][kRows];                  ///< The sum times the scale, and then each half's.

  /// What multiplies the minimum of a run, where a block has so many minima.
  float total(int minima, int run, int row) const { return totals[minima == 1 ? 0 : 1 + run][row]; }
};

using InputBlock = InputBlockOf<kTileRows>;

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
