#include "model/weights.h"

#include <fmt/format.h>

#include <cstring>
#include <utility>

#include "backend/fusion.h"
#include "model/needs.h"
#include "model/tensors.h"
#include "support/error.h"

namespace paceline {
namespace {

/// The precision of one matrix, in a model that runs at `type`. An embedding that is also the head
/// has the head's role.
WeightType matrix_type(const MatrixSpec& spec, WeightType type) {
  // An error in the head goes straight into the logits, with no later layer to average it out.
  if (type == WeightType::q4 && (spec.role == MatrixRole::head || spec.sensitive))
    return WeightType::q8;
  // A router is tiny, and a small error in it swaps one whole expert for another.
  return spec.role == MatrixRole::router ? WeightType::f32 : type;
}

std::size_t tensor_bytes(const TensorView& matrix) {
  return stored_bytes(matrix.type, matrix.shape[0] * matrix.shape[1]);
}

std::vector<TensorView> halves_of(const TensorView& matrix) {
  std::vector<TensorView> halves = {matrix, matrix};
  for (TensorView& half : halves) half.shape[0] /= 2;
  halves[1].data += tensor_bytes(halves[0]);
  return halves;
}

class WeightLoader {
 public:
  WeightLoader(Backend& backend, const Checkpoint& checkpoint, WeightType type)
      : backend_(backend), checkpoint_(checkpoint), config_(checkpoint.config()), type_(type) {}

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

  // These check the tensors, and return what they will take once loaded.

  std::size_t bytes(const TensorSpec& vector) const {
    return find(vector).shape[0] * sizeof(float);
  }

  std::size_t bytes(const MatrixSpec& spec) const {
    const Source matrix = source(spec);
    std::size_t total = 0;
    for (const TensorView& tensor : matrix.tensors) {
      total += matrix.type == WeightType::stored
                   ? tensor_bytes(tensor)
                   : backend_.matrix_bytes(static_cast<int>(tensor.shape[0]),
                                           static_cast<int>(tensor.shape[1]), matrix.type);
    }
    return total;
  }

  /// Weights that hold nothing yet but their sizes and warnings.
  Weights measure(const OuterSpec& outer) const {
    Weights weights{.config = config_, .embedding_bytes = bytes(outer.embedding)};
    weights.bytes = weights.embedding_bytes + bytes(outer.final_norm) + bytes(outer.head);
    for (int layer = 0; layer < config_.layers; ++layer) {
      const LayerSpec spec = layer_tensors(config_, layer);
      for (const TensorSpec& vector : spec.vectors()) weights.bytes += bytes(vector);
      for (const MatrixSpec* matrix : spec.matrices()) {
        weights.bytes += bytes(*matrix);
        if (source(*matrix).requantised && weights.warnings.empty()) {
          weights.warnings.push_back(
              fmt::format("{}: tensors that make one matrix but are stored as different types, "
                          "such as {}, run at q8",
                          checkpoint_.name(), matrix->weights.front().name));
        }
      }
      for (const MlpSpec& expert : spec.experts) {
        weights.expert_bytes += bytes(expert.gate_up) + bytes(expert.down);
      }
    }
    return weights;
  }

  std::unique_ptr<Matrix> matrix(const MatrixSpec& spec) const {
    if (spec.weights.empty()) return nullptr;
    const Source matrix = source(spec);
    return backend_.load_matrix(matrix.tensors, matrix.fusion, matrix.type);
  }

  /// Loads (stored + offset) / divisor.
  std::unique_ptr<Vector> vector(const TensorSpecs& specs, float offset = 0,
                                 float divisor = 1) const {
    if (specs.empty()) return nullptr;
    std::vector<float> values;
    for (const TensorSpec& spec : specs) {
      const std::size_t first = values.size();
      values.resize(first + spec.shape[0]);
      read_floats(find(spec), 0, spec.shape[0], &values[first]);
    }
    for (float& value : values) value = (value + offset) / divisor;
    return backend_.load_vector(values);
  }

  std::unique_ptr<Vector> norm(const TensorSpecs& specs, float divisor = 1) const {
    return vector(specs, config_.norm_offset, divisor);
  }

  LayerWeights layer(const LayerSpec& spec) const {
    LayerWeights weights{.attention_norm = norm(spec.attention_norm),
                         .qkv = matrix(spec.qkv),
                         .qkv_bias = vector(spec.qkv.biases),
                         .query_norm = norm(spec.query_norm),
                         .key_norm = norm(spec.key_norm),
                         .attention_output = matrix(spec.attention_output),
                         .attention_output_bias = vector(spec.attention_output.biases),
                         .attention_output_norm = norm(spec.attention_output_norm),
                         .mlp_norm = norm(spec.mlp_norm),
                         .gate_up = matrix(spec.mlp.gate_up),
                         .gate_up_bias = vector(spec.mlp.gate_up.biases),
                         .down = matrix(spec.mlp.down),
                         .down_bias = vector(spec.mlp.down.biases),
                         .mlp_output_norm = norm(spec.mlp_output_norm),
                         .router = matrix(spec.router)};
    for (const MlpSpec& expert : spec.experts) {
      weights.experts.push_back({matrix(expert.gate_up), matrix(expert.down)});
    }
    return weights;
  }

 private:
  struct Source {
    std::vector<TensorView> tensors;
    Fusion fusion;
    WeightType type;
    bool requantised = false;
  };

  Source source(const MatrixSpec& spec) const {
    const bool gated = spec.role == MatrixRole::gate_up;
    Source matrix{.fusion = gated ? Fusion::gated : Fusion::stacked,
                  .type = matrix_type(spec, type_)};
    for (const TensorSpec& tensor : spec.weights) matrix.tensors.push_back(find(tensor));
    if (gated && matrix.tensors.size() == 1) matrix.tensors = halves_of(matrix.tensors[0]);
    matrix.requantised =
        matrix.type == WeightType::stored && !can_fuse_as_stored(matrix.tensors, matrix.fusion);
    if (matrix.requantised) matrix.type = WeightType::q8;
    return matrix;
  }

  Backend& backend_;
  const Checkpoint& checkpoint_;
  const ModelConfig& config_;
  WeightType type_;
};

bool same_matrix(const TensorView& a, const TensorView& b) {
  return a.type == b.type && std::memcmp(a.data, b.data, tensor_bytes(a)) == 0;
}

/// Names the finest precision whose weights take at most `available` bytes.
std::string advice_for(Backend& backend, const Checkpoint& checkpoint, const OuterSpec& outer,
                       std::size_t available) {
  constexpr std::pair<WeightType, const char*> kPrecisions[] = {
      {WeightType::bf16, "bf16"}, {WeightType::q8, "q8"}, {WeightType::q4, "q4"}};
  std::string advice;
  for (const auto& [type, name] : kPrecisions) {
    if (type == WeightType::q4 && !backend.has(Feature::coded_weights)) break;
    const std::size_t bytes = WeightLoader(backend, checkpoint, type).measure(outer).bytes;
    if (bytes <= available)
      return fmt::format("{} weights would fit, in {} MiB", name, bytes >> 20);
    advice = fmt::format("no precision fits: {} weights need {} MiB", name, bytes >> 20);
  }
  return advice;
}

}  // namespace

Weights load_weights(Backend& backend, const Checkpoint& checkpoint, WeightType type) {
  check_needs(backend, checkpoint, type);
  const ModelConfig& config = checkpoint.config();
  const WeightLoader loader(backend, checkpoint, type);

  OuterSpec outer = outer_tensors(config);
  const TensorSpec head = outer.head.weights.front();
  const bool shared =
      config.tied_embeddings &&
      (!checkpoint.find(head.name) ||
       same_matrix(loader.find(outer.embedding.weights.front()), loader.find(head)));
  if (shared) outer.head.weights = std::exchange(outer.embedding.weights, {});

  Weights weights = loader.measure(outer);
  if (const std::size_t available = backend.available_bytes(); weights.bytes > available) {
    fail(ErrorKind::device, "the weights of {} need {} MiB, but only {} MiB are free; {}",
         checkpoint.name(), weights.bytes >> 20, available >> 20,
         advice_for(backend, checkpoint, outer, available));
  }
  if (config.tied_embeddings && !shared) {
    weights.warnings.push_back(
        fmt::format("{}: the config has tied embeddings, but {} differs from them and is used",
                    checkpoint.name(), head.name));
  }

  for (int layer = 0; layer < config.layers; ++layer) {
    weights.layers.push_back(loader.layer(layer_tensors(config, layer)));
  }
  weights.final_norm = loader.norm({outer.final_norm}, config.logit_divisor);
  weights.head = loader.matrix(outer.head);
  weights.embedding = shared ? weights.head : loader.matrix(outer.embedding);
  return weights;
}

}  // namespace paceline
