#include "model/weights.h"

#include <fmt/format.h>

#include <cstring>

#include "base/error.h"
#include "model/llama.h"

namespace paceline {
namespace {

class WeightLoader {
 public:
  WeightLoader(Backend& backend, const Checkpoint& checkpoint, WeightType type)
      : backend_(backend), checkpoint_(checkpoint), type_(type) {}

  TensorView find(const TensorSpec& spec) const {
    const std::optional<TensorView> tensor = checkpoint_.find(spec.name);
    if (!tensor) fail(ErrorKind::bad_model, "{} has no tensor {}", checkpoint_.name(), spec.name);
    if (tensor->shape != spec.shape) {
      fail(ErrorKind::bad_model, "{}: tensor {} has the shape [{}], but the config calls for [{}]",
           checkpoint_.name(), spec.name, fmt::join(tensor->shape, ", "),
           fmt::join(spec.shape, ", "));
    }
    return *tensor;
  }

  /// Checks the tensor, and returns what it will take once loaded.
  std::size_t bytes(const TensorSpec& spec) const {
    const std::vector<std::int64_t> shape = find(spec).shape;
    if (shape.size() == 1) return shape[0] * sizeof(float);
    return backend_.matrix_bytes(static_cast<int>(shape[0]), static_cast<int>(shape[1]), type_);
  }

  std::unique_ptr<Matrix> matrix(const std::vector<TensorSpec>& specs,
                                 Fusion fusion = Fusion::stacked) const {
    std::vector<TensorView> tensors;
    tensors.reserve(specs.size());
    for (const TensorSpec& spec : specs) tensors.push_back(find(spec));
    return backend_.load_matrix(tensors, fusion, type_);
  }

  std::unique_ptr<Vector> vector(const TensorSpec& spec) const {
    std::vector<float> values(spec.shape[0]);
    read_floats(find(spec), 0, values.size(), values.data());
    return backend_.load_vector(values);
  }

  LayerWeights layer(const LayerSpec& spec) const {
    return {.attention_norm = vector(spec.attention_norm),
            .qkv = matrix(spec.qkv),
            .attention_output = matrix({spec.attention_output}),
            .mlp_norm = vector(spec.mlp_norm),
            .gate_up = matrix(spec.gate_up, Fusion::gated),
            .down = matrix({spec.down})};
  }

 private:
  Backend& backend_;
  const Checkpoint& checkpoint_;
  WeightType type_;
};

bool same_matrix(const TensorView& a, const TensorView& b) {
  return a.type == b.type &&
         std::memcmp(a.data, b.data, a.shape[0] * a.shape[1] * element_bytes(a.type)) == 0;
}

}  // namespace

Weights load_weights(Backend& backend, const Checkpoint& checkpoint, WeightType type) {
  const ModelConfig& config = checkpoint.config();
  const WeightLoader loader(backend, checkpoint, type);
  const OuterSpec outer = outer_tensors(config);
  Weights weights{.config = config};

  bool shared = config.tied_embeddings;
  if (shared && checkpoint.find(outer.head.name) &&
      !same_matrix(loader.find(outer.embedding), loader.find(outer.head))) {
    shared = false;
    weights.warnings.push_back(
        fmt::format("{}: the config has tied embeddings, but {} differs from them and is used",
                    checkpoint.name(), outer.head.name));
  }

  weights.bytes = loader.bytes(outer.embedding) + loader.bytes(outer.final_norm) +
                  (shared ? 0 : loader.bytes(outer.head));
  for (int layer = 0; layer < config.layers; ++layer) {
    for (const TensorSpec& spec : flatten(layer_tensors(config, layer))) {
      weights.bytes += loader.bytes(spec);
    }
  }
  if (const std::size_t available = backend.available_bytes(); weights.bytes > available) {
    fail(ErrorKind::device, "the weights of {} need {} MiB, but only {} MiB are free",
         checkpoint.name(), weights.bytes >> 20, available >> 20);
  }

  for (int layer = 0; layer < config.layers; ++layer) {
    weights.layers.push_back(loader.layer(layer_tensors(config, layer)));
  }
  weights.final_norm = loader.vector(outer.final_norm);
  weights.head = loader.matrix({shared ? outer.embedding : outer.head});
  weights.embedding = shared ? weights.head : loader.matrix({outer.embedding});
  return weights;
}

}  // namespace paceline
