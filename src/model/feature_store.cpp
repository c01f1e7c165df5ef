#include "model/feature_store.h"

#include <algorithm>
#include <utility>

#include "base/half.h"

namespace paceline {

FeatureStore::FeatureStore(std::vector<int> layers, int hidden_size, const ModelLimits& target)
    : layers_(std::move(layers)),
      width_(static_cast<int>(layers_.size()) * hidden_size),
      pages_(target.blocks_with_scratch() * block_bytes(layers_.size(), hidden_size),
             Pages::Size::small) {}

std::uint16_t* FeatureStore::at(Slot slot) const {
  return reinterpret_cast<std::uint16_t*>(pages_.data()) + std::int64_t{slot} * width_;
}

void FeatureStore::write(Slot slot, int part, std::span<const float> values) {
  std::ranges::transform(values, at(slot) + part * values.size(), float_to_bf16);
}

void FeatureStore::read(Slot slot, std::span<float> values) const {
  std::transform(at(slot), at(slot + 1), values.begin(), bf16_to_float);
}

void FeatureStore::copy(std::span<const SlotCopy> copies) {
  for (const auto [from, to, count] : copies) std::copy(at(from), at(from + count), at(to));
}

}  // namespace paceline
