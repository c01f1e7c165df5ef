#pragma once

#include "model/layers/layer_norm.h"

namespace paceline {

struct EncoderMlpSpec {
  int size = 0;
  Gate activation = Gate::exact_gelu;  ///< Any other needs `gated`.
  bool gated = false;  ///< Whether `up` has twice the outputs, with the gates first.
  bool bias = false;
  TensorName up;
  TensorName down;
  BlockNormsSpec norms;
};

/// The feed-forward of BERT and its kin: down(f(up x)).
BlockMaker encoder_mlp(const EncoderMlpSpec& spec);

}  // namespace paceline
