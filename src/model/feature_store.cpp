#include "model/feature_store.h"

#include <algorithm>
#include <utility>

#include "base/half.h"

namespace paceline {
namespace {

/// In runs of a fixed length, which the compiler makes vectors of. Every token of every prompt
/// comes this way on one thread, whether or not a head ever reads it.
template <auto kConvert, class From, class To>
void convert_features(const From* __restrict from, std::size_t count, To* __restrict to) {
  constexpr std::size_t kRun = 16;
  std::size_t done = 0;
  for (; done + kRun <= count; done += kRun) {
    for (std::size_t i = 0; i < kRun; ++i) to[done + i] = kConvert(from[done + i]);
  }
  for (; done < count; ++done) to[done] = kConvert(from[done]);
}

}  // namespace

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
  convert_features<float_to_bf16>(values.data(), values.size(), at(slot) + part * values.size());
}

void FeatureStore::read(Slot slot, std::span<float> values) const {
  convert_features<bf16_to_float>(at(slot), width_, values.data());
}

void FeatureStore::edit(const CacheEdits& edits) {
  for (const auto [from, to, count] : edits.copies) std::copy(at(from), at(from + count), at(to));
  const std::size_t bytes = block_bytes(1, width_);
  for (const BlockId block : edits.discards) pages_.discard(block * bytes, bytes);
}

}  // namespace paceline
