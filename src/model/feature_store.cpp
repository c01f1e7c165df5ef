#include "model/feature_store.h"

#include <algorithm>
#include <utility>

#include "base/half.h"

namespace paceline {

FeatureStore::FeatureStore(std::vector<int> layers, int hidden_size, bool every_output)
    : layers_(std::move(layers)),
      width_(static_cast<int>(layers_.size()) * hidden_size),
      every_output_(every_output) {}

void FeatureStore::reserve(int blocks) {
  pages_ = Pages(blocks * block_bytes(1, width_), Pages::Size::small);
}

std::uint16_t* FeatureStore::at(Slot slot) const {
  return reinterpret_cast<std::uint16_t*>(pages_.data()) + std::int64_t{slot} * width_;
}

void FeatureStore::write(Slot slot, int part, std::span<const float> values) {
  std::ranges::transform(values, at(slot) + part * values.size(), float_to_bf16);
}

void FeatureStore::read(Slot slot, std::span<float> values) const {
  std::transform(at(slot), at(slot + 1), values.begin(), bf16_to_float);
}

void FeatureStore::edit(const CacheEdits& edits) {
  for (const auto [from, to, count] : edits.copies) std::copy(at(from), at(from + count), at(to));
  const std::size_t bytes = block_bytes(1, width_);
  for (const BlockId block : edits.discards) pages_.discard(block * bytes, bytes);
}

}  // namespace paceline
