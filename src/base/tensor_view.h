#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/element_type.h"

namespace paceline {

class Fp8Scales;

/// A row-major tensor in host memory that someone else owns. `data` may be unaligned.
struct TensorView {
  ElementType type = ElementType::f32;
  std::vector<std::int64_t> shape;
  const std::byte* data = nullptr;
  /// If not 0, each run of this many rows is stored with its two halves interleaved, as GGUF stores
  /// the query and key heads of some families.
  int interleaved_rows = 0;
  std::shared_ptr<const Fp8Scales> scales;  ///< Only of ElementType::fp8.

  /// Where a row of a matrix, or an element of a vector, is among those stored.
  std::size_t stored_row(std::size_t index) const;
  const std::byte* row(std::size_t index) const;
};

/// Widens `count` elements, starting at the flat index `first` in the order stored. Both are whole
/// numbers of the type's units.
void read_floats(const TensorView& tensor, std::size_t first, std::size_t count, float* out);
/// Not for FP8, whose bytes alone do not say their values.
void read_floats(ElementType type, const std::byte* stored, std::size_t count, float* out);

}  // namespace paceline
