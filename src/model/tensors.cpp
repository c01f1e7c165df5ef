#include "model/tensors.h"

namespace paceline {
namespace {

struct Linear {
  std::string name;
  std::int64_t outputs;
};

MatrixSpec matrix_spec(MatrixRole role, const std::vector<Linear>& parts, std::int64_t inputs,
                       bool biased = false) {
  MatrixSpec spec{.role = role};
  for (const auto& [name, outputs] : parts) {
    spec.weights.push_back({name + ".weight", {outputs, inputs}});
    if (biased) spec.biases.push_back({name + ".bias", {outputs}});
  }
  return spec;
}

MatrixSpec qkv_spec(const ModelConfig& config, const std::string& prefix) {
  const std::int64_t queries = std::int64_t{config.query_heads} * config.head_size;
  const std::int64_t keys = std::int64_t{config.kv_heads} * config.head_size;
  std::vector<Linear> parts = {
      {prefix + "q_proj", queries}, {prefix + "k_proj", keys}, {prefix + "v_proj", keys}};
  if (config.fused_tensors) parts = {{prefix + "qkv_proj", queries + 2 * keys}};
  return matrix_spec(MatrixRole::qkv, parts, config.hidden_size, config.qkv_bias);
}

MlpSpec mlp_spec(const ModelConfig& config, const std::string& prefix, std::int64_t size) {
  std::vector<Linear> parts = {{prefix + "gate_proj", size}, {prefix + "up_proj", size}};
  if (config.fused_tensors) parts = {{prefix + "gate_up_proj", 2 * size}};
  return {matrix_spec(MatrixRole::gate_up, parts, config.hidden_size, config.mlp_bias),
          matrix_spec(MatrixRole::down, {{prefix + "down_proj", config.hidden_size}}, size,
                      config.mlp_bias)};
}

}  // namespace

OuterSpec outer_tensors(const ModelConfig& config) {
  const auto table = [&](MatrixRole role, const char* name) {
    return matrix_spec(role, {{name, config.vocabulary}}, config.hidden_size);
  };
  return {.embedding = table(MatrixRole::embedding, "model.embed_tokens"),
          .final_norm = {"model.norm.weight", {config.hidden_size}},
          .head = table(MatrixRole::head, "lm_head")};
}

LayerSpec layer_tensors(const ModelConfig& config, int layer) {
  const std::string prefix = "model.layers." + std::to_string(layer) + ".";
  const int hidden = config.hidden_size;
  const auto norm = [&](const char* name, int size) {
    return TensorSpecs{{prefix + name + ".weight", {size}}};
  };

  LayerSpec spec{.attention_norm = norm("input_layernorm", hidden),
                 .qkv = qkv_spec(config, prefix + "self_attn."),
                 .attention_output = matrix_spec(
                     MatrixRole::attention_output, {{prefix + "self_attn.o_proj", hidden}},
                     std::int64_t{config.query_heads} * config.head_size, config.output_bias)};
  if (config.head_norms) {
    spec.query_norm = norm("self_attn.q_norm", config.head_size);
    spec.key_norm = norm("self_attn.k_norm", config.head_size);
  }
  if (config.output_norms) {
    spec.attention_output_norm = norm("post_attention_layernorm", hidden);
    spec.mlp_norm = norm("pre_feedforward_layernorm", hidden);
    spec.mlp_output_norm = norm("post_feedforward_layernorm", hidden);
  } else {
    spec.mlp_norm = norm("post_attention_layernorm", hidden);
  }

  if (!config.has_experts(layer)) {
    spec.mlp = mlp_spec(config, prefix + "mlp.", config.mlp_size);
    // These write the residual's few huge values, and later take them away.
    spec.mlp.down.sensitive =
        layer < config.layers / 8 || layer >= config.layers - config.layers / 12;
    return spec;
  }
  const ExpertConfig& experts = config.experts;
  spec.router = matrix_spec(MatrixRole::router, {{prefix + "mlp.gate", experts.count}}, hidden);
  for (int expert = 0; expert < experts.count; ++expert) {
    spec.experts.push_back(
        mlp_spec(config, prefix + "mlp.experts." + std::to_string(expert) + ".", experts.mlp_size));
  }
  return spec;
}

std::vector<const MatrixSpec*> LayerSpec::matrices() const {
  std::vector<const MatrixSpec*> all = {&qkv, &attention_output, &mlp.gate_up, &mlp.down, &router};
  for (const MlpSpec& expert : experts) all.insert(all.end(), {&expert.gate_up, &expert.down});
  std::erase_if(all, [](const MatrixSpec* matrix) { return matrix->weights.empty(); });
  return all;
}

TensorSpecs LayerSpec::vectors() const {
  TensorSpecs all;
  const auto add = [&](const TensorSpecs& more) {
    all.insert(all.end(), more.begin(), more.end());
  };
  for (const TensorSpecs* norm : {&attention_norm, &query_norm, &key_norm, &attention_output_norm,
                                  &mlp_norm, &mlp_output_norm}) {
    add(*norm);
  }
  for (const MatrixSpec* matrix : matrices()) add(matrix->biases);
  return all;
}

}  // namespace paceline
