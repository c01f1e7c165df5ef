#pragma once

#include "model/architecture.h"

namespace paceline {

/// Adds nothing to the residual, but multiplies it by the one number in a tensor.
BlockMaker layer_scale(const TensorName& name);

}  // namespace paceline
