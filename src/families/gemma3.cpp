#include <cmath>

#include "families/family.h"
#include "model/layers/two_way_attention.h"
#include "model/pooling.h"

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

Transformer read_model(const Settings& settings) {
  Transformer model = read_transformer(settings);
  model.outline.norm_offset = 1;
  model.outline.embedding_scale *= std::sqrt(static_cast<float>(model.outline.hidden_size));
  model.mlp.gate = read_gate(settings).value_or(Gate::gelu);
  model.attention.head_norms = true;
  read_attention_bias(settings, model);
  read_attention_scale(settings, model);
  read_local_layers(settings, model);
  return model;
}

Architecture read(const Settings& settings) {
  const Transformer model = read_model(settings);
  std::vector<LayerPlan> layers = model.plan();
  std::ranges::for_each(layers, norm_outputs);
  return {model.outline, layers};
}

/// EmbeddingGemma. Half of a window lies to either side.
Architecture read_both_ways(const Settings& settings) {
  const Transformer model = read_model(settings);
  std::vector<LayerPlan> layers = model.plan();
  for (int layer = 0; layer < model.layers; ++layer) {
    const AttentionSpec heads = model.attention_in(layer);
    if (heads.window == 1) settings.refuse({"sliding_window"}, "at least 2");
    const int keys = heads.kv_heads * heads.head_size;
    layers[layer].mixer.block = two_way_attention(
        {.heads = heads,
         .reach = heads.window / 2,
         .qkv = {{{"self_attn.q_proj.weight"}, heads.query_heads * heads.head_size},
                 {{"self_attn.k_proj.weight"}, keys},
                 {{"self_attn.v_proj.weight"}, keys}},
         .output = {"self_attn.o_proj.weight"}});
    norm_outputs(layers[layer]);
  }
  Architecture architecture(model.outline, layers);
  start_pooling(architecture, "model.embed_tokens.weight").both_ways = true;
  return architecture;
}

}  // namespace

Family family() {
  return {.model_types = {"gemma3_text", "gemma3"},
          .gguf_architectures = {"gemma3"},
          .defaults = kDefaults,
          .read = read,
          .gives = Family::Gives::text_or_vectors,
          .read_both_ways = read_both_ways};
}

}  // namespace paceline::families::gemma3
