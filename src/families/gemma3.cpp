#include <cmath>

#include "families/family.h"

namespace paceline::families::gemma3 {
namespace {

constexpr const char* kDefaults = R"({
    "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
    "max_position_embeddings": 131072, "tie_word_embeddings": true,
    "hidden_activation": "gelu_pytorch_tanh", "rope_theta": 1e6, "query_pre_attn_scalar": 256,
    "sliding_window": 4096})";

void read_attention_scale(const Settings& settings, Transformer& model) {
  AttentionSpec& spec = model.attention;
  if (const auto size = settings.scale({"query_pre_attn_scalar"}))
    spec.scale = 1 / std::sqrt(*size);
  // GGUF leaves out a scale that only the 27B model, of 62 layers, has its own of.
  if (settings.is_gguf() && model.layers == 62 && !spec.scale) {
    spec.scale = std::sqrt(static_cast<double>(spec.query_heads) / model.outline.hidden_size);
  }
}

/// Five layers in six have a window, and a RoPE of their own.
void read_local_layers(const Settings& settings, Transformer& model) {
  const int period = settings.integer({"sliding_window_pattern"}, 1, kMaxCount).value_or(6);
  read_window(settings, model, {.period = period});
  read_layer_types(settings, model);
  RopeConfig local{.size = model.attention.rope->size};
  local.theta = settings.number({"rope_local_base_freq", "rope.freq_base_swa"}, 1, 1e15)
                    .value_or(local.theta);
  model.window_rope =
      settings.window_rope(model.attention.head_size, model.outline.max_context, local)
          .value_or(local);
}

Architecture read(const Settings& settings) {
  Transformer model = read_transformer(settings);
  model.outline.norm_offset = 1;
  model.outline.embedding_scale *= std::sqrt(static_cast<float>(model.outline.hidden_size));
  model.mlp.gate = read_gate(settings).value_or(Gate::gelu);
  model.attention.head_norms = true;
  read_attention_bias(settings, model);
  read_attention_scale(settings, model);
  read_local_layers(settings, model);

  std::vector<LayerPlan> layers = model.plan();
  std::ranges::for_each(layers, norm_outputs);
  return {model.outline, layers};
}

}  // namespace

Family family() { return {{"gemma3_text", "gemma3"}, {"gemma3"}, kDefaults, read}; }

}  // namespace paceline::families::gemma3
