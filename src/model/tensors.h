#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/model_config.h"

// Which tensors of a checkpoint make each part of the decoder, and their shapes.

namespace paceline {

struct TensorSpec {
  std::string name;
  std::vector<std::int64_t> shape;
};

/// Tensors that are joined end to end. Empty for a part that the model does not have.
using TensorSpecs = std::vector<TensorSpec>;

enum class MatrixRole { embedding, head, qkv, attention_output, router, gate_up, down };

struct MatrixSpec {
  MatrixRole role = MatrixRole::embedding;
  TensorSpecs weights;
  TensorSpecs biases;
  bool sensitive = false;  ///< Its rounding errors cost the most, for its size.
};

struct MlpSpec {
  MatrixSpec gate_up;
  MatrixSpec down;
};

struct LayerSpec {
  TensorSpecs attention_norm;
  MatrixSpec qkv;
  TensorSpecs query_norm;
  TensorSpecs key_norm;
  MatrixSpec attention_output;
  TensorSpecs attention_output_norm;
  TensorSpecs mlp_norm;
  MlpSpec mlp;  ///< Or the next two.
  MatrixSpec router;
  std::vector<MlpSpec> experts;
  TensorSpecs mlp_output_norm;

  std::vector<const MatrixSpec*> matrices() const;
  /// The norms and the biases.
  TensorSpecs vectors() const;
};

struct OuterSpec {
  MatrixSpec embedding;
  TensorSpec final_norm;
  MatrixSpec head;
};

OuterSpec outer_tensors(const ModelConfig& config);
LayerSpec layer_tensors(const ModelConfig& config, int layer);

}  // namespace paceline
