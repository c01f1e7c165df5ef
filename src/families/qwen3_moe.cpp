#include "families/family.h"

namespace paceline::families::qwen3_moe {
namespace {

constexpr const char* kDefaults = R"({
    "num_key_value_heads": 4, "max_position_embeddings": 32768, "sliding_window": 4096,
    "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768})";

Architecture read(const Settings& settings) {
  Transformer model = read_transformer(settings);
  model.attention.head_norms = true;
  read_attention_bias(settings, model);
  read_optional_window(settings, model);

  std::vector<LayerPlan> layers = model.plan();
  const Key size = {"moe_intermediate_size", "expert_feed_forward_length"};
  if (std::optional<ExpertsSpec> spec = read_experts(settings, size, model.mlp.gate)) {
    spec->normalised =
        settings.boolean({"norm_topk_prob", "expert_weights_norm"}).value_or(settings.is_gguf());
    for (int layer = 0; layer < model.layers; ++layer) {
      if (!is_dense_layer(settings, layer)) layers[layer].feed_forward.block = experts(*spec);
    }
  }
  return {model.outline, layers};
}

}  // namespace

Family family() { return {{"qwen3_moe"}, {"qwen3moe"}, kDefaults, read}; }

}  // namespace paceline::families::qwen3_moe
