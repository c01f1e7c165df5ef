// GLM-4.7-Flash: latent attention, and experts in all but the first layer. GGUF stores it as
// deepseek2, whose other models need what is refused here.

#include "families/family.h"
#include "model/layers/latent_attention.h"

namespace paceline::families::glm4_moe_lite {
namespace {

constexpr const char* kDefaults = R"({
    "max_position_embeddings": 202752, "rms_norm_eps": 1e-5, "n_shared_experts": 1,
    "n_routed_experts": 64, "num_experts_per_tok": 4, "routed_scaling_factor": 1.8,
    "kv_lora_rank": 512, "q_lora_rank": 768, "qk_rope_head_dim": 64, "qk_nope_head_dim": 192,
    "v_head_dim": 256})";

LatentAttentionSpec read_attention(const Settings& settings, int context) {
  const int turned = settings.size({"qk_rope_head_dim", "rope.dimension_count"}, kMaxCount);
  if (turned % 2 != 0) settings.refuse({"qk_rope_head_dim", "rope.dimension_count"}, "even");
  const auto side = [&](Key key, int less = 0) {
    const int size = settings.size(key, kMaxCount) - less;
    if (size <= 0 || size % kOutputRun != 0) settings.refuse(key, "of whole runs of 32");
    return size;
  };
  LatentAttentionSpec spec{
      .heads = settings.size({"num_attention_heads", "attention.head_count"}, kMaxCount),
      .query_rank = settings.size({"q_lora_rank", "attention.q_lora_rank"}, kMaxWidth),
      .latent_size = side({"kv_lora_rank", "attention.kv_lora_rank"}),
      .key_size =
          side({"qk_nope_head_dim", "attention.key_length_mla"}, settings.is_gguf() ? turned : 0),
      .value_size = side({"v_head_dim", "attention.value_length_mla"}),
      .rope = settings.rope(turned, context),
      .interleaved = settings.boolean({"rope_interleave"}).value_or(true)};
  if (spec.rope.scaling != RopeConfig::Scaling::none || spec.rope.size != turned)
    settings.refuse({"rope_parameters", "rope.scaling.type"}, "plain RoPE, in this family");
  if (settings.boolean({"attention_bias"}) == true) settings.refuse({"attention_bias"}, "false");
  return spec;
}

Architecture read(const Settings& settings) {
  Transformer model{.outline = read_outline(settings), .layers = read_layer_count(settings)};
  model.outline.respellings = {{"shared_expert.", "shared_experts."}};
  model.mlp = {.size = settings.size({"intermediate_size", "feed_forward_length"}, kMaxWidth),
               .gate = read_gate(settings).value_or(Gate::silu)};
  const LatentAttentionSpec heads = read_attention(settings, model.outline.max_context);

  ExpertsSpec mixture = read_sigmoid_experts(settings, model.mlp.gate);
  // GGUF leaves the key out where it is false.
  if (settings.is_gguf() && !settings.has({nullptr, "expert_weights_norm"}))
    mixture.normalised = false;
  mixture.shared_size =
      mixture.size *
      settings.integer({"n_shared_experts", "expert_shared_count"}, 0, 16).value_or(0);
  const auto dense = settings.marks("mlp_layer_types", model.layers, R"("dense")", R"("sparse")");

  std::vector<LayerPlan> layers = model.plan();
  for (int layer = 0; layer < model.layers; ++layer) {
    layers[layer].mixer.block = latent_attention(heads);
    const bool is_dense = settings.is_gguf() ? settings.layer_has(layer, "ffn_up.weight")
                          : dense            ? (*dense)[layer]
                                             : layer == 0;
    if (!is_dense) layers[layer].feed_forward.block = experts(mixture);
  }
  return {model.outline, layers};
}

}  // namespace

Family family() { return {{"glm4_moe_lite"}, {"deepseek2"}, kDefaults, read}; }

}  // namespace paceline::families::glm4_moe_lite
