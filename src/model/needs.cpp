#include "model/needs.h"

#include <fmt/format.h>

#include "support/error.h"

namespace paceline {

void check_needs(const Backend& backend, const Checkpoint& checkpoint, WeightType type) {
  const ModelConfig& config = checkpoint.config();
  const auto in_any_layer = [&](auto holds) {
    for (int layer = 0; layer < config.layers; ++layer) {
      if (holds(layer)) return true;
    }
    return false;
  };
  std::vector<std::string_view> lacking;
  const auto need = [&](bool needed, Feature feature, std::string_view name) {
    if (needed && !backend.has(feature)) lacking.push_back(name);
  };

  need(type == WeightType::q4, Feature::coded_weights, "q4 weights");
  need(type == WeightType::stored, Feature::coded_weights, "weights kept as stored");
  need(config.qkv_bias || config.output_bias || config.mlp_bias, Feature::biases, "biases");
  need(config.activation == Activation::gelu_tanh, Feature::gelu, "GELU");
  need(config.head_norms, Feature::head_norms, "query and key norms");
  need(config.unrotated_size > 0, Feature::partial_rope, "partial RoPE");
  need(in_any_layer([&](int layer) { return config.unrotated_layers.contains(layer); }),
       Feature::partial_rope, "layers without RoPE");
  need(in_any_layer([&](int layer) { return config.has_window(layer); }) &&
           config.sliding_window < config.max_context,
       Feature::sliding_window, "a sliding window");
  need(config.output_norms, Feature::scaling, "norms after attention and the MLP");
  need(config.scaled_embeddings || config.embedding_scale != 1, Feature::scaling,
       "scaled embeddings");
  need(config.residual_scale != 1, Feature::scaling, "scaled residuals");
  need(config.rope.magnitude != 1 || (config.window_rope && config.window_rope->magnitude != 1),
       Feature::scaling, "RoPE with an attention factor");
  need(config.experts.count > 0, Feature::experts, "a mixture of experts");

  if (!lacking.empty()) {
    fail(ErrorKind::bad_model,
         "{} ({}) needs what this back end ({}) lacks: {}. It runs on the CPU", checkpoint.name(),
         config.family, backend.description(), fmt::join(lacking, ", "));
  }
}

}  // namespace paceline
