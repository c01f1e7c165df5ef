#pragma once

#include <algorithm>
#include <span>

#include "backend/backend.h"
#include "backend/cpu/layout.h"
#include "base/numbers.h"
#include "base/system.h"

namespace paceline::cpu {

/// A panel's outputs lie in as many rows as there are, which small pages would put a page apart.
inline Pages working_pages(std::size_t bytes) {
  return {bytes, bytes >= kHugePageBytes ? Pages::Size::huge : Pages::Size::small};
}

/// Rows are padded with zeros to whole input blocks, and a vector may be read past any one's end.
class CpuRows : public Rows {
 public:
  CpuRows(int capacity, int width)
      : width_(width),
        // The extra line keeps the rows of a tile out of each other's cache sets.
        stride_(round_up(width, kInputBlock) + kLanes),
        memory_(working_pages(capacity * stride_ * sizeof(float))) {}

  int width() const { return width_; }
  std::size_t stride() const { return stride_; }
  float* row(std::size_t index) const {
    return reinterpret_cast<float*>(memory_.data()) + index * stride_;
  }

 private:
  int width_;
  std::size_t stride_;
  Pages memory_;
};

class CpuVector : public Vector {
 public:
  explicit CpuVector(std::span<const float> values) : row_(1, static_cast<int>(values.size())) {
    std::ranges::copy(values, row_.row(0));
  }

  const float* data() const { return row_.row(0); }
  int size() const { return row_.width(); }

 private:
  CpuRows row_;
};

inline const CpuRows& on_cpu(const Rows& rows) { return static_cast<const CpuRows&>(rows); }
inline const CpuVector& on_cpu(const Vector& vector) {
  return static_cast<const CpuVector&>(vector);
}

inline const float* data_or_null(const Vector* vector) {
  return vector == nullptr ? nullptr : on_cpu(*vector).data();
}

/// Working memory that grows to the most ever asked of it, and so settles after a few steps.
class Scratch {
 public:
  /// What it held before may be gone.
  template <class T>
  T* reserve(std::size_t count) {
    if (count * sizeof(T) > memory_.size()) memory_ = working_pages(2 * count * sizeof(T));
    return reinterpret_cast<T*>(memory_.data());
  }

 private:
  Pages memory_;
};

}  // namespace paceline::cpu
