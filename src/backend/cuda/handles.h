#pragma once

#include "backend/backend.h"
#include "backend/cuda/layout.h"
#include "backend/cuda/memory.h"

namespace paceline::cuda {

struct DeviceMatrix : Matrix {
  Buffer memory;
  MatrixView view;
};

/// Padded as a row is.
struct DeviceVector : Vector {
  Buffer memory;
};

struct DeviceRows : Rows {
  Buffer memory;
  RowsView view;
};

struct DeviceKvStore : KvStore {
  Buffer memory;
  KvShape shape;

  std::size_t layer_bytes() const { return memory.size() / shape.layers; }
  KvView layer(int index) const {
    return {memory.data() + index * layer_bytes(), shape.type, shape.heads, shape.head_size};
  }
};

inline const MatrixView& view_of(const Matrix& matrix) {
  return static_cast<const DeviceMatrix&>(matrix).view;
}

inline const float* data_of(const Vector* vector) {
  return vector != nullptr ? static_cast<const DeviceVector*>(vector)->memory.data<float>()
                           : nullptr;
}

inline RowsView view_of(const Rows& rows) { return static_cast<const DeviceRows&>(rows).view; }

}  // namespace paceline::cuda
