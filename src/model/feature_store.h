#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/cache_layout.h"
#include "base/system.h"

namespace paceline {

/// The target's hidden states that a head reads, kept by Slot as its keys and values are.
///
/// So they are shared, copied and evicted with their block. A head can take up any sequence at any
/// time, be it new, forked, preempted or served by the prefix cache, and the step knows no heads.
class FeatureStore {
 public:
  /// `layers` are as in HeadFiles::feature_layers.
  /// Unless `every_output`, the final norm's is kept only for the rows that have logits.
  FeatureStore(std::vector<int> layers, int hidden_size, bool every_output = false);

  /// Makes room for the blocks of the full group. A slot costs memory only once it is written.
  void reserve(int blocks);

  static std::size_t block_bytes(std::size_t layers, int hidden_size) {
    return kBlockTokens * layers * hidden_size * sizeof(std::uint16_t);
  }

  std::span<const int> layers() const { return layers_; }
  bool every_output() const { return every_output_; }
  /// Of one slot's features, which are those of each layer in turn.
  int width() const { return width_; }

  /// Writes the features of the `part`-th layer.
  void write(Slot slot, int part, std::span<const float> values);
  void read(Slot slot, std::span<float> values) const;
  void edit(const CacheEdits& edits);
  std::span<std::byte> memory(BlockId block) const {
    return as_writable_bytes(std::span(at(block * kBlockTokens), at((block + 1) * kBlockTokens)));
  }

 private:
  /// In bf16, because a few channels of the residual stream outgrow f16.
  std::uint16_t* at(Slot slot) const;

  std::vector<int> layers_;
  int width_;
  bool every_output_;
  Pages pages_;
};

}  // namespace paceline
