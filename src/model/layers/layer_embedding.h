#pragma once

#include "model/architecture.h"

namespace paceline {

/// Gemma 4's per-layer embedding. Each token has `size` values for each layer, in a table that is
/// too large to load. They are mixed with a projection of its embedding, and gated by the residual.
BlockMaker layer_embedding(int size);

}  // namespace paceline
