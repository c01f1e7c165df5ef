// Gemma 4. Its global layers have wider heads than its local ones. The small models add an
// embedding for each layer and share their caches, and one has experts beside its MLP.

#include "families/gemma4.h"

#include <cmath>

#include "model/layers/layer_embedding.h"
#include "model/layers/layer_scale.h"
#include "model/layers/side_by_side.h"

namespace paceline::families {
namespace gemma4 {
namespace {

std::string defaults_with(const std::string& more) {
  return R"({"vocab_size": 262144, "hidden_size": 2304, "intermediate_size": 9216,
      "num_hidden_layers": 30, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
      "global_head_dim": 512, "hidden_activation": "gelu_pytorch_tanh", "tie_word_embeddings": true,
      "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
        "full_attention":
            {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}, )" +
         more + "}";
}

/// A layer without a cache reads that of the last layer of its kind that has one.
int find_lender(std::span<const AttentionSpec> lenders, const AttentionSpec& spec) {
  const auto alike = [&](const AttentionSpec& other) {
    return other.window == spec.window && other.head_size == spec.head_size;
  };
  return static_cast<int>(lenders.rend() - std::find_if(lenders.rbegin(), lenders.rend(), alike)) -
         1;
}

void add_experts(const Settings& settings, Gate gate, SublayerPlan& feed_forward) {
  const int count = settings.size({"num_experts", "expert_count"}, kMaxCount);
  const ExpertsSpec spec{
      .count = count,
      .chosen = settings.size({"top_k_experts", "expert_used_count"}, count),
      .size = settings.size({"moe_intermediate_size", "expert_feed_forward_length"}, kMaxWidth),
      .gate = gate,
      .router_norm = {"router.scale", "ffn_gate_inp.scale"},
      .expert_scales = {"router.per_expert_scale", "ffn_down_exps.scale"}};
  const SublayerPlan dense{feed_forward.block,
                           std::exchange(feed_forward.norm, {}),
                           {"post_feedforward_layernorm_1.weight", "post_ffw_norm_1.weight"}};
  const SublayerPlan sparse{experts(spec),
                            {"pre_feedforward_layernorm_2.weight", "pre_ffw_norm_2.weight"},
                            {"post_feedforward_layernorm_2.weight", "post_ffw_norm_2.weight"}};
  feed_forward.block = side_by_side({dense, sparse});
}

Architecture read(const Settings& settings) {
  constexpr Key kBorrowers = {"num_kv_shared_layers", "attention.shared_kv_layers"};
  constexpr Key kEmbeddingSize = {"hidden_size_per_layer_input",
                                  "embedding_length_per_layer_input"};
  const Transformer model = read_shared_settings(settings);
  const int first_borrower =
      model.layers - settings.integer(kBorrowers, 0, model.layers).value_or(0);
  const int embedding_size = settings.integer(kEmbeddingSize, 0, kMaxCount).value_or(0);

  std::vector<LayerPlan> layers = model.plan();
  std::vector<AttentionSpec> lenders;
  for (int layer = 0; layer < model.layers; ++layer) {
    auto& [mixer, feed_forward, further] = layers[layer];
    AttentionSpec heads = read_attention(settings, model, layer);
    MlpSpec dense = model.mlp;
    dense.size = settings.size_in(layer, {"intermediate_size", "feed_forward_length"}, kMaxWidth)
                     .value_or(dense.size);
    if (layer < first_borrower) {
      lenders.push_back(heads);
    } else {
      heads.borrowed_cache = find_lender(lenders, heads);
      if (heads.borrowed_cache < 0)
        settings.refuse(kBorrowers, "so few that a layer of each kind comes before them");
      if (settings.boolean({"use_double_wide_mlp"}).value_or(false)) dense.size *= 2;
    }
    mixer.block = attention(heads);
    feed_forward.block = mlp(dense);
    norm_outputs(layers[layer]);
    if (settings.boolean({"enable_moe_block"})
            .value_or(settings.layer_has(layer, "ffn_gate_inp.weight"))) {
      add_experts(settings, dense.gate, feed_forward);
    }
    if (embedding_size > 0) {
      further.push_back({.block = layer_embedding(embedding_size),
                         .output_norm = {"post_per_layer_input_norm.weight", "post_norm.weight"}});
    }
    further.push_back({layer_scale({"layer_scalar", "layer_output_scale.weight"})});
  }
  return {model.outline, layers};
}

}  // namespace

Transformer read_shared_settings(const Settings& settings) {
  Transformer model = read_transformer(settings);
  model.outline.embedding_scale *= std::sqrt(static_cast<float>(model.outline.hidden_size));
  model.outline.logit_cap = static_cast<float>(
      settings.number({"final_logit_softcapping", "final_logit_softcapping"}, 0, 1e6).value_or(0));
  model.mlp.gate = read_gate(settings).value_or(Gate::gelu);
  model.attention.head_norms = model.attention.value_norm = true;
  model.attention.scale = 1;
  model.outline.respellings = {{"mlp.gate.", "router.proj."}, {"mlp.experts.", "experts."}};
  read_attention_bias(settings, model);
  read_window(settings, model, {.period = 6});
  if (model.attention.window == 0)
    settings.refuse({"sliding_window", "attention.sliding_window"}, "at least 1");
  read_layer_types(settings, model);
  return model;
}

AttentionSpec read_attention(const Settings& settings, const Transformer& model, int layer) {
  AttentionSpec spec = model.attention;
  const bool global = model.unwindowed_layers.contains(layer) || layer + 1 == model.layers;
  Key head_size = {"head_dim", global ? "attention.key_length" : "attention.key_length_swa"};
  Key kv_heads = {"num_key_value_heads", "attention.head_count_kv"};
  spec.values_from_keys = settings.is_gguf()
                              ? !settings.layer_has(layer, "attn_v.weight")
                              : global && settings.boolean({"attention_k_eq_v"}).value_or(false);
  if (global && !settings.has({"per_layer_config"})) {
    head_size.json = "global_head_dim";
    if (spec.values_from_keys && settings.has({"num_global_key_value_heads"}))
      kv_heads.json = "num_global_key_value_heads";
  }
  spec.head_size = settings.size_in(layer, head_size, kMaxCount).value_or(spec.head_size);
  if (spec.head_size % 2 != 0) settings.refuse(head_size, "an even number");
  spec.kv_heads = settings.size_in(layer, kv_heads, kMaxCount).value_or(spec.kv_heads);
  if (spec.query_heads % spec.kv_heads != 0)
    settings.refuse(kv_heads, "a divisor of the number of query heads");

  const int context = model.outline.max_context;
  if (global) {
    spec.window = 0;
    spec.rope = settings.rope(spec.head_size, context);
    return spec;
  }
  settings.require_usual({nullptr, "rope.dimension_count_swa"}, spec.head_size, "partial rotation");
  spec.rope = read_window_rope(settings, model, {.size = spec.head_size});
  return spec;
}

Family family() {
  return {{"gemma4_text", "gemma4"},
          {"gemma4"},
          defaults_with(R"("max_position_embeddings": 131072, "sliding_window": 512,
              "hidden_size_per_layer_input": 256)"),
          read};
}

}  // namespace gemma4

namespace gemma4_unified {
Family family() {
  return {{"gemma4_unified_text", "gemma4_unified"},
          {},
          gemma4::defaults_with(R"("max_position_embeddings": 262144, "sliding_window": 1024)"),
          gemma4::read};
}
}  // namespace gemma4_unified

}  // namespace paceline::families
