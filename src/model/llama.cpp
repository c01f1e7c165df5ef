#include "model/llama.h"

namespace paceline {

OuterSpec outer_tensors(const ModelConfig& config) {
  return {.embedding = {"model.embed_tokens.weight", {config.vocabulary, config.hidden_size}},
          .final_norm = {"model.norm.weight", {config.hidden_size}},
          .head = {"lm_head.weight", {config.vocabulary, config.hidden_size}}};
}

LayerSpec layer_tensors(const ModelConfig& config, int layer) {
  const auto name = [&](const char* part) {
    return "model.layers." + std::to_string(layer) + "." + part + ".weight";
  };
  const std::int64_t hidden = config.hidden_size;
  const std::int64_t mlp = config.mlp_size;
  const std::int64_t queries = std::int64_t{config.query_heads} * config.head_size;
  const std::int64_t keys = std::int64_t{config.kv_heads} * config.head_size;
  return {.attention_norm = {name("input_layernorm"), {hidden}},
          .qkv = {{name("self_attn.q_proj"), {queries, hidden}},
                  {name("self_attn.k_proj"), {keys, hidden}},
                  {name("self_attn.v_proj"), {keys, hidden}}},
          .attention_output = {name("self_attn.o_proj"), {hidden, queries}},
          .mlp_norm = {name("post_attention_layernorm"), {hidden}},
          .gate_up = {{name("mlp.gate_proj"), {mlp, hidden}}, {name("mlp.up_proj"), {mlp, hidden}}},
          .down = {name("mlp.down_proj"), {hidden, mlp}}};
}

std::vector<TensorSpec> flatten(const LayerSpec& layer) {
  std::vector<TensorSpec> specs = {layer.attention_norm, layer.attention_output, layer.mlp_norm,
                                   layer.down};
  specs.insert(specs.end(), layer.qkv.begin(), layer.qkv.end());
  specs.insert(specs.end(), layer.gate_up.begin(), layer.gate_up.end());
  return specs;
}

}  // namespace paceline
