#pragma once

#include "model/architecture.h"

namespace paceline {

struct MlpSpec {
  int size = 0;
  Gate gate = Gate::silu;
  bool bias = false;
  bool fused = false;  ///< Whether one tensor is both gate and up.
};

/// The dense feed-forward: down(f(gate x) * up x), or with the squared ReLU down(f(up x)).
BlockMaker mlp(const MlpSpec& spec);

}  // namespace paceline
