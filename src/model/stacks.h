#pragma once

#include <cstddef>
#include <vector>

#include "formats/checkpoint.h"
#include "model/architecture.h"

namespace paceline {

/// A stack of matrices whose form is not plain, so that no view can show one without a copy.
class OddStack {
 public:
  /// Checks its tensors. The spec's shape is one matrix's.
  OddStack(const Checkpoint& checkpoint, const TensorSpec& spec, int count);

  /// What one matrix will be, without its data.
  const TensorView& matrix() const { return matrix_; }
  /// One matrix, row by row. With `alternating`, the even rows come first, and then the odd.
  std::vector<std::byte> copy(int member, bool alternating) const;

 private:
  void transpose(int member, const TensorView& order, std::byte* rows) const;
  void cut_out(int member, std::byte* rows) const;
  void join_blocks(int member, const TensorView& order, std::byte* rows) const;

  TensorSpec spec_;
  TensorView matrix_;
  TensorView joined_;  ///< Only of the joined forms.
  const std::byte* values_ = nullptr;
  const std::byte* exponents_ = nullptr;  ///< Only of MXFP4.
};

}  // namespace paceline
