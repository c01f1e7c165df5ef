#pragma once

#include <cstddef>
#include <memory>

#include "base/tensor_view.h"

namespace paceline {

/// The factors that a matrix in FP8 (E4M3), or a stack of such, is stored with: one for the whole
/// matrix, for each row, or for each block whose sides are powers of two.
class Fp8Scales {
 public:
  /// Null if the two shapes do not go together.
  static std::shared_ptr<const Fp8Scales> of(const TensorView& weights, const TensorView& scales);

  /// `stored` points into the weights.
  void widen(const std::byte* stored, std::size_t count, float* out) const;

 private:
  struct Side {
    std::size_t size = 1;
    std::size_t blocks = 1;
    std::size_t block_size = 1;
  };

  const std::byte* weights_ = nullptr;
  TensorView scales_;
  Side sides_[3];  ///< Matrices, rows and columns.
};

}  // namespace paceline
