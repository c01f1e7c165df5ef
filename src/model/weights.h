#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "formats/checkpoint.h"

namespace paceline {

struct LayerWeights {
  std::unique_ptr<Vector> attention_norm;
  std::unique_ptr<Matrix> qkv;
  std::unique_ptr<Matrix> attention_output;
  std::unique_ptr<Vector> mlp_norm;
  std::unique_ptr<Matrix> gate_up;
  std::unique_ptr<Matrix> down;
};

/// A decoder's weights, packed inside a back end.
struct Weights {
  ModelConfig config;
  std::shared_ptr<Matrix> embedding;
  std::vector<LayerWeights> layers;
  std::unique_ptr<Vector> final_norm;
  std::shared_ptr<Matrix> head;  ///< The embedding itself, where the two are tied.
  std::size_t bytes = 0;
  std::vector<std::string> warnings;
};

/// Checks every tensor's shape, and that the whole fits the back end's memory, before packing any.
Weights load_weights(Backend& backend, const Checkpoint& checkpoint, WeightType type);

}  // namespace paceline
