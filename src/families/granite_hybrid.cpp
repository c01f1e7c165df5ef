// Granite 4. In its H models nine mixers in ten are Mamba-2, and the others have no RoPE.

#include "families/family.h"

namespace paceline::families::granite_hybrid {
namespace {

constexpr const char* kDefaults = R"({
    "max_position_embeddings": 2048, "attention_multiplier": 1, "num_local_experts": 8,
    "num_experts_per_tok": 2, "shared_intermediate_size": 1024, "mamba_n_heads": 128,
    "mamba_n_groups": 1, "mamba_d_state": 256, "mamba_d_conv": 4, "mamba_expand": 2,
    "mamba_conv_bias": true})";

constexpr Mamba2Keys kMamba = {"mamba_n_groups", "mamba_n_heads",   "mamba_d_state",
                               "mamba_d_conv",   "mamba_conv_bias", "mamba_proj_bias"};

/// The MLP that every token takes is an expert where there are others, and otherwise alone.
BlockMaker read_feed_forward(const Settings& settings, Transformer& model) {
  const int shared =
      settings.size({"shared_intermediate_size", "expert_shared_feed_forward_length"}, kMaxWidth);
  std::vector<Respelling>& names = model.outline.respellings = granite_experts();
  names.insert(names.end(), {{"mlp.shared_expert.", "mlp."},
                             {"mlp.gate_up_proj.", "shared_mlp.input_linear."},
                             {"mlp.down_proj.", "shared_mlp.output_linear."}});
  std::optional<ExpertsSpec> spec;
  if (!settings.is_gguf() || settings.layer_has(0, "ffn_gate_inp.weight"))
    spec = read_experts(settings, {"intermediate_size", "feed_forward_length"}, model.mlp.gate);
  if (!spec) return mlp({.size = shared, .gate = model.mlp.gate, .fused = !settings.is_gguf()});
  spec->shared_size = shared;
  return experts(*spec);
}

Architecture read(const Settings& settings) {
  Transformer model = read_transformer(settings);
  if (model.mlp.gate != Gate::silu) settings.refuse({"hidden_act"}, "silu");
  read_attention_bias(settings, model);
  read_multipliers(settings, model);
  interleave_heads_in_gguf(settings, model);
  if (!settings.boolean({nullptr, "rope.scaling.finetuned"})
           .value_or(settings.string({"position_embedding_type"}) == "rope")) {
    model.attention.rope.reset();
  }
  const std::vector<std::string> types =
      settings.words("layer_types", {"mamba", "linear_attention", "attention", "full_attention"});
  if (!types.empty() && std::ssize(types) < model.layers)
    settings.refuse({"layer_types"}, "a list with a type for each layer");
  const int width =
      settings.integer({"mamba_expand"}, 1, 16).value_or(0) * model.outline.hidden_size;

  const BlockMaker feed_forward = read_feed_forward(settings, model);
  std::vector<LayerPlan> layers = model.plan();
  std::optional<Mamba2Spec> recurrence;
  for (int layer = 0; layer < model.layers; ++layer) {
    layers[layer].feed_forward.block = feed_forward;
    const bool attends = types.empty()
                             ? settings.layer_has(layer, "attn_output.weight")
                             : types[layer] == "attention" || types[layer] == "full_attention";
    if (attends) continue;
    if (!recurrence) recurrence = read_mamba2(settings, kMamba, width);
    layers[layer].mixer.block = mamba2(*recurrence);
  }
  return {model.outline, layers};
}

}  // namespace

Family family() { return {{"granitemoehybrid"}, {"granitehybrid"}, kDefaults, read}; }

}  // namespace paceline::families::granite_hybrid
