#include "base/fp8.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "base/numbers.h"

namespace paceline {
namespace {

/// A sign, four bits of exponent and three of fraction. There is no infinity.
constexpr auto kE4m3 = [] {
  std::array<float, 256> values{};
  for (int code = 0; code < 128; ++code) {
    const int eighths = code < 8 ? 2 * code : (8 + code % 8) << code / 8;
    values[code] = static_cast<float>(eighths) / 1024;
    values[code + 128] = -values[code];
  }
  values[127] = values[255] = std::numeric_limits<float>::quiet_NaN();
  return values;
}();

}  // namespace

std::shared_ptr<const Fp8Scales> Fp8Scales::of(const TensorView& weights,
                                               const TensorView& scales) {
  const std::size_t rank = weights.shape.size();
  if (rank < 2 || rank > 3 || scales.shape.size() > rank || scales.type == ElementType::fp8)
    return nullptr;
  auto made = std::make_shared<Fp8Scales>();
  made->weights_ = weights.data;
  made->scales_ = scales;
  for (std::size_t i = 0; i < rank; ++i) {
    auto& [size, blocks, block_size] = made->sides_[3 - rank + i];
    size = weights.shape[i];
    blocks = i < scales.shape.size() ? scales.shape[i] : 1;
    if (size == 0 || blocks == 0) return nullptr;
    block_size = std::bit_ceil(divide_up(size, blocks));
    if (divide_up(size, block_size) != blocks) return nullptr;
  }
  return made;
}

void Fp8Scales::widen(const std::byte* stored, std::size_t count, float* out) const {
  const auto& [matrices, rows, columns] = sides_;
  for (std::size_t done = 0; done < count;) {
    const std::size_t index = stored - weights_ + done;
    const std::size_t row = index / columns.size;
    const std::size_t column = index % columns.size;
    const std::size_t band =
        row / rows.size / matrices.block_size * rows.blocks + row % rows.size / rows.block_size;
    float scale = 0;
    read_floats(scales_, band * columns.blocks + column / columns.block_size, 1, &scale);
    const std::size_t block_end = std::min(columns.size, round_up(column + 1, columns.block_size));
    for (const std::size_t end = std::min(count, done + block_end - column); done < end; ++done) {
      out[done] = kE4m3[static_cast<std::uint8_t>(stored[done])] * scale;
    }
  }
}

}  // namespace paceline
