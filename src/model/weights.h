#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "formats/checkpoint.h"

namespace paceline {

/// What the model does not have is null.
struct LayerWeights {
  std::unique_ptr<Vector> attention_norm;
  std::unique_ptr<Matrix> qkv;
  std::unique_ptr<Vector> qkv_bias;
  std::unique_ptr<Vector> query_norm;
  std::unique_ptr<Vector> key_norm;
  std::unique_ptr<Matrix> attention_output;
  std::unique_ptr<Vector> attention_output_bias;
  std::unique_ptr<Vector> attention_output_norm;

  std::unique_ptr<Vector> mlp_norm;
  std::unique_ptr<Matrix> gate_up;
  std::unique_ptr<Vector> gate_up_bias;
  std::unique_ptr<Matrix> down;
  std::unique_ptr<Vector> down_bias;
  std::unique_ptr<Vector> mlp_output_norm;
  std::unique_ptr<Matrix> router;
  std::vector<Expert> experts;
};

/// A decoder's weights, packed inside a back end.
struct Weights {
  ModelConfig config;
  std::shared_ptr<Matrix> embedding;
  std::vector<LayerWeights> layers;
  std::unique_ptr<Vector> final_norm;  ///< With the logits' divisor in it.
  std::shared_ptr<Matrix> head;        ///< The embedding itself, where the two are tied.
  std::size_t bytes = 0;
  // The parts of `bytes` that a step need not read whole.
  std::size_t embedding_bytes = 0;  ///< 0 where it is the head.
  std::size_t expert_bytes = 0;
  std::vector<std::string> warnings;
};

/// Checks that the back end can run the model, every tensor's shape, and that the whole fits the
/// back end's memory, before packing any.
Weights load_weights(Backend& backend, const Checkpoint& checkpoint, WeightType type);

}  // namespace paceline
