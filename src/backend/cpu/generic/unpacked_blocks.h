#pragma once

#include "backend/cpu/generic/block_reader.h"

namespace paceline::cpu {

/// So that a stretch fits any first-level cache.
inline constexpr int kStretchBlocks = CodedBlock::kGroup;

/// A stretch of a panel with a byte for each code and a float for each scale, so that many rows
/// share the work of unpacking it.
struct alignas(64) Stretch {
  std::byte codes[kStretchBlocks][BlockLayout::kSteps][BlockLayout::kStepBytes];
  // For each run.
  float scales[2 * kStretchBlocks][kPanelWidth];
  float minima[2 * kStretchBlocks][kPanelWidth];

  /// Takes the reader's next `count` blocks. `Change::of` may change each vector of codes.
  template <class Change, class Reader>
  void fill(Reader& reader, int count) {
    constexpr BlockKind kKind = Reader::kKind;
    for (int block = 0; block < count; ++block, reader.next()) {
      const Reader at = reader;  // A copy, which no store can change.
      for (int v = 0; v < kPanelVectors; ++v) {
        typename Reader::I kept{};
        PACELINE_UNROLL
        for (int step = 0; step < BlockLayout::kSteps; ++step)
          Change::of(at.bytes(step, v, kept)).store(codes[block][step] + 4 * v * kLanes);
        PACELINE_UNROLL
        for (int run = 0; run < kKind.runs; ++run) {
          const int place = block * kKind.runs + run;
          at.scales(run, v).store(scales[place] + v * kLanes);
          if constexpr (kKind.minima > 0) at.minima(run, v).store(minima[place] + v * kLanes);
        }
      }
    }
  }
};

/// Reads a Stretch as BlockReader does a panel.
template <class F, BlockKind kBlockKind>
class UnpackedReader {
 public:
  using I = typename F::Int;
  static constexpr BlockKind kKind = kBlockKind;
  static constexpr int kLines = 8;

  UnpackedReader(const std::byte* stretch, int /*blocks*/, int column)
      : stretch_(reinterpret_cast<const Stretch*>(stretch)), column_(column) {}

  void next() { ++index_; }

  [[gnu::always_inline]] I bytes(int step, int vector, I& /*kept*/) const {
    return I::load(stretch_->codes[index_][step] + 4 * (column_ + vector * kLanes));
  }
  [[gnu::always_inline]] F scales(int run, int vector) const {
    return F::load(stretch_->scales[index_ * kKind.runs + run] + column_ + vector * kLanes);
  }
  [[gnu::always_inline]] F minima(int run, int vector) const {
    return F::load(stretch_->minima[index_ * kKind.runs + run] + column_ + vector * kLanes);
  }

 private:
  const Stretch* stretch_;
  std::size_t column_;
  std::size_t index_ = 0;
};

}  // namespace paceline::cpu
