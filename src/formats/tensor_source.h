#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/tensor_view.h"

namespace paceline {

/// Tensors by name. Their views stay valid as long as it does.
class TensorSource {
 public:
  virtual ~TensorSource() = default;

  /// What error messages call it.
  virtual std::string name() const = 0;
  virtual std::optional<TensorView> find(const std::string& tensor) const = 0;

  /// Throws unless the tensor is there, and has this shape. Formats differ in sides of 1.
  TensorView require(const std::string& tensor, const std::vector<std::int64_t>& shape) const;
};

}  // namespace paceline
