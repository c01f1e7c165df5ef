#pragma once

#include "model/layers/attention.h"
#include "model/layers/layer_norm.h"

namespace paceline {

struct TwoWayAttentionSpec {
  /// Of this it takes the sizes, RoPE, the scale, the biases and the head norms.
  AttentionSpec heads;
  int reach = 0;  ///< If not 0, how far a token sees to either side.
  Parts qkv;
  bool has_f32_values = false;  ///< Whether the last of those parts, the values', is never rounded.
  TensorName output;
  BlockNormsSpec norms;
};

/// The mixer of an encoder: each token sees later ones too, so nothing can be cached.
BlockMaker two_way_attention(const TwoWayAttentionSpec& spec);

}  // namespace paceline
