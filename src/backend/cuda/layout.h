#pragma once

#include <cstddef>
#include <cstdint>

#include "base/batch.h"
#include "base/numbers.h"
#include "paceline/types.h"

// How things lie in device memory. Kernels take these views by value, and call their constexpr
// methods as the host does.

namespace paceline::cuda {

/// Rows of floats. Each starts on a multiple of kRowAlignment; the padding holds anything.
struct RowsView {
  static constexpr int kRowAlignment = 8;

  float* data = nullptr;
  int width = 0;

  constexpr int stride() const { return round_up(width, kRowAlignment); }
  constexpr float* row(int index) const { return data + std::ptrdiff_t{index} * stride(); }
};

/// A warp multiplies one stripe of outputs, a slice of inputs at a time.
inline constexpr int kStripeOutputs = 16;
inline constexpr int kSliceInputs = 64;
inline constexpr int kQuantBlock = 32;
inline constexpr int kSliceWeights = kStripeOutputs * kSliceInputs;

/// One slice of one stripe. With q8, a bf16 scale for each block follows the weights.
constexpr int slice_bytes(WeightType type) {
  if (type == WeightType::q8) return kSliceWeights + kSliceWeights / kQuantBlock * 2;
  return kSliceWeights * (type == WeightType::bf16 ? 2 : 4);
}

/// Weights, padded with zeros to whole slices. f32 is row-major. The others are [stripe][slice],
/// and a slice is in the order in which a warp's lanes hand it to the tensor cores: lanes 4g to
/// 4g + 3 hold outputs 2g and 2g + 1. A gated matrix alternates gate and up, so that one lane ends
/// with both.
struct MatrixView {
  std::byte* data = nullptr;
  WeightType type = WeightType::bf16;
  int outputs = 0;
  int inputs = 0;
  bool gated = false;

  constexpr int stripes() const { return divide_up(outputs, kStripeOutputs); }
  constexpr int slices() const { return divide_up(inputs, kSliceInputs); }
  constexpr std::size_t offset(int stripe, int slice) const {
    return (static_cast<std::size_t>(stripe) * slices() + slice) * slice_bytes(type);
  }
  constexpr std::size_t bytes() const { return offset(stripes(), 0); }

  constexpr std::byte* weight(int output, int input) const {
    if (type == WeightType::f32) {
      return data + (static_cast<std::size_t>(output) * inputs + input) * sizeof(float);
    }
    std::byte* slice = data + offset(output / kStripeOutputs, input / kSliceInputs);
    const int lane = output % kStripeOutputs / 2 * 4 + input % 8 / 2;
    const int k = input % kSliceInputs;
    if (type == WeightType::bf16) {
      return slice + (k / 16 * 512 + lane * 16 + k % 16 / 8 * 8 + output % 2 * 4 + k % 2 * 2);
    }
    return slice + (k / 32 * 512 + lane * 16 + k % 32 / 8 * 4 + k % 2 * 2 + output % 2);
  }

  constexpr std::byte* scale(int output, int input) const {
    const int block = input % kSliceInputs / kQuantBlock;
    return data + offset(output / kStripeOutputs, input / kSliceInputs) +
           (kSliceWeights + output % kStripeOutputs / 2 * 8 + block * 4 + output % 2 * 2);
  }
};

/// The tensor cores read lines of 64 16-bit values, in groups of 8 lines.
inline constexpr int kLineBytes = 128;
inline constexpr int kGroupLines = 8;

/// Where a line's 16-byte chunk lies. The swizzle spreads a column over all shared memory banks.
constexpr int swizzled(int line, int chunk) {
  return line * kLineBytes + (chunk ^ (line % kGroupLines)) * 16;
}

/// Rows as a product reads them: bf16, [slice][row], swizzled, so that a plain copy brings a tile
/// to shared memory. Inputs past the width are zero; rows past the count hold anything.
struct OperandView {
  std::byte* data = nullptr;
  int lines = 0;  ///< Rows, rounded up to whole groups.

  constexpr std::size_t offset(int slice) const {
    return static_cast<std::size_t>(slice) * lines * kLineBytes;
  }
  constexpr std::byte* at(int row, int input) const {
    const auto k = static_cast<unsigned>(input);
    return data + offset(static_cast<int>(k / kSliceInputs)) +
           swizzled(row, static_cast<int>(k / 8 % 8)) + k % 8 * 2;
  }
};

inline constexpr int kMaxHeadSize = 256;

/// One layer's keys and values: [block][head][key or value][token]. An entry is one head of one
/// token, padded with zeros to whole chunks of 8; with q8, its float scale follows.
struct KvView {
  std::byte* data = nullptr;
  KvType type = KvType::f16;
  int heads = 0;
  int head_size = 0;

  constexpr int padded_size() const { return round_up(head_size, 8); }
  constexpr int entry_bytes() const {
    if (type == KvType::q8) return padded_size() + 8;
    return padded_size() * (type == KvType::f32 ? 4 : 2);
  }
  constexpr int key_to_value() const { return kBlockTokens * entry_bytes(); }
  constexpr std::size_t block_bytes() const { return std::size_t{2} * heads * key_to_value(); }
  constexpr std::byte* key(Slot slot, int head) const {
    const auto token = static_cast<unsigned>(slot);
    return data + token / kBlockTokens * block_bytes() +
           (head * 2 * kBlockTokens + token % kBlockTokens) * entry_bytes();
  }
};

/// Attention sums this many positions at a time, from absolute boundaries, and merges the sums
/// from left to right.
inline constexpr int kSegmentTokens = 128;
/// The most rows in a Span.
inline constexpr int kSpanRows = 64;

struct RowInfo {
  TokenId token = 0;
  int position = 0;
  Slot slot = 0;
  int length = 0;          ///< Positions below this are in the sequence's blocks.
  int blocks = 0;          ///< Where its block table starts among the tables.
  int guesses = 0;         ///< Where the slots of positions from `length` on are listed.
  int first_partial = -1;  ///< For a split row, where its segments' sums wait to be merged.
};

/// Neighbouring rows that see the same slots in a range of segments, each up to its own position.
struct Span {
  int first_row = 0;
  int rows = 0;
  int first_segment = 0;
  int end_segment = 0;
};

/// All that the launches of a pass depend on, so a graph recorded for a shape serves every batch
/// of that shape. The last three are rounded up to powers of two.
struct BatchShape {
  int rows = 0;
  int logit_rows = 0;
  int spans = 0;
  int span_rows = 0;
  int split_rows = 0;
};

/// A draw's answer, as the device writes it.
struct PickRecord {
  TokenId token = 0;
  float logprob = 0;
  int failed = 0;
  int top_count = 0;
};

struct BatchView {
  BatchShape shape;
  const PickRecord* const* picks = nullptr;  ///< Indirect: they may move after a recording.
  const RowInfo* rows = nullptr;
  const int* logit_rows = nullptr;
  const Span* spans = nullptr;      ///< Padded with empty spans.
  const int* split_rows = nullptr;  ///< Padded with -1.
  const int* tables = nullptr;

  constexpr Slot slot_seen(const RowInfo& row, int position) const {
    if (position >= row.length) return tables[row.guesses + position - row.length];
    return tables[row.blocks + position / kBlockTokens] * kBlockTokens + position % kBlockTokens;
  }
};

}  // namespace paceline::cuda
