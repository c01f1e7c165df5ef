#include "model/transformer.h"

namespace paceline {

AttentionSpec Transformer::attention_in(int layer) const {
  AttentionSpec spec = attention;
  if (unwindowed_layers.contains(layer)) spec.window = 0;
  if (spec.window > 0 && window_rope) spec.rope = window_rope;
  if (unrotated_layers.contains(layer)) spec.rope.reset();
  return spec;
}

std::vector<LayerPlan> Transformer::plan() const {
  std::vector<LayerPlan> plans;
  plans.reserve(layers);
  for (int layer = 0; layer < layers; ++layer) {
    plans.push_back(
        {.mixer = {.block = paceline::attention(attention_in(layer)),
                   .norm = {"input_layernorm.weight", "attn_norm.weight"},
                   .scale = residual_scale},
         .feed_forward = {.block = paceline::mlp(mlp),
                          .norm = {"post_attention_layernorm.weight", "ffn_norm.weight"},
                          .scale = residual_scale}});
  }
  return plans;
}

Transformer llama_of(const LlamaSizes& sizes) {
  return {.outline = {.family = "llama",
                      .vocabulary = sizes.vocabulary,
                      .hidden_size = sizes.hidden_size,
                      .max_context = sizes.max_context},
          .layers = sizes.layers,
          .attention = {.query_heads = sizes.query_heads,
                        .kv_heads = sizes.kv_heads,
                        .head_size = sizes.head_size,
                        .rope = RopeConfig{.size = sizes.head_size}},
          .mlp = {.size = sizes.mlp_size}};
}

}  // namespace paceline
