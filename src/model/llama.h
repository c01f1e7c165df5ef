#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/model_config.h"

// The Llama family as data: which tensors make each part of the decoder, and their shapes.

namespace paceline {

struct TensorSpec {
  std::string name;
  std::vector<std::int64_t> shape;
};

struct LayerSpec {
  TensorSpec attention_norm;
  std::vector<TensorSpec> qkv;
  TensorSpec attention_output;
  TensorSpec mlp_norm;
  std::vector<TensorSpec> gate_up;
  TensorSpec down;
};

struct OuterSpec {
  TensorSpec embedding;
  TensorSpec final_norm;
  TensorSpec head;
};

OuterSpec outer_tensors(const ModelConfig& config);
LayerSpec layer_tensors(const ModelConfig& config, int layer);

/// A layer's tensors as one list.
std::vector<TensorSpec> flatten(const LayerSpec& layer);

}  // namespace paceline
