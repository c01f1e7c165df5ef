#pragma once

#include <span>

#include "backend/backend.h"

namespace paceline {

/// Whether WeightType::stored can make one matrix of these tensors. Where their types differ, all
/// must be quantised, and if they are stacked the type may change only after a multiple of 32
/// outputs.
inline bool can_fuse_as_stored(std::span<const TensorView> tensors, Fusion fusion) {
  if (tensors[0].type == ElementType::fp8) return false;
  std::int64_t outputs = 0;
  for (std::size_t i = 1; i < tensors.size(); ++i) {
    outputs += tensors[i - 1].shape[0];
    if (tensors[i].type == tensors[i - 1].type) continue;
    const bool quantised = is_quantised(tensors[i].type) && is_quantised(tensors[i - 1].type);
    if (!quantised || (fusion == Fusion::stacked && outputs % 32 != 0)) return false;
  }
  return true;
}

}  // namespace paceline
