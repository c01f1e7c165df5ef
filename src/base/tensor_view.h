#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace paceline {

enum class ElementType { f32, f16, bf16 };

constexpr std::size_t element_bytes(ElementType type) { return type == ElementType::f32 ? 4 : 2; }

/// A row-major tensor in host memory that someone else owns. `data` may be unaligned.
struct TensorView {
  ElementType type = ElementType::f32;
  std::vector<std::int64_t> shape;
  const std::byte* data = nullptr;
};

/// Widens `count` elements, starting at the flat index `first`.
void read_floats(const TensorView& tensor, std::size_t first, std::size_t count, float* out);

}  // namespace paceline
