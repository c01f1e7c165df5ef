// Nemotron-H and Nemotron 3. A layer is one block: Mamba-2, attention, an MLP or experts.

#include "families/family.h"

namespace paceline::families::nemotron_h {
namespace {

// The list of layers says how many there are.
constexpr const char* kDefaults = R"({
    "num_hidden_layers": 1, "num_key_value_heads": 8, "head_dim": 128, "intermediate_size": 21504,
    "max_position_embeddings": 4096, "layer_norm_epsilon": 1e-5, "ssm_state_size": 128,
    "mamba_num_heads": 128, "mamba_head_dim": 64, "n_groups": 8, "conv_kernel": 4,
    "use_conv_bias": true, "n_routed_experts": 8, "num_experts_per_tok": 2})";

/// A letter for each layer, as hybrid_override_pattern has them.
std::string read_kinds(const Settings& settings) {
  std::string kinds;
  for (int layer = 0; settings.is_gguf() && layer < read_layer_count(settings); ++layer) {
    const auto has = [&](const char* tensor) { return settings.layer_has(layer, tensor); };
    kinds += has("ssm_a")                ? 'M'
             : has("attn_output.weight") ? '*'
             : has("ffn_up.weight")      ? '-'
                                         : 'E';
  }
  const std::vector<std::string_view> words = {
      "mamba", "linear_attention", "attention", "full_attention", "mlp", "moe"};
  for (const std::string& word : settings.words("layers_block_type", words)) {
    kinds += "MM**-E"[std::ranges::find(words, word) - words.begin()];
  }
  constexpr Key kPattern = {"hybrid_override_pattern", "block_count"};
  if (kinds.empty()) kinds = settings.string(kPattern).value_or("");
  if (kinds.size() > kMaxCount || kinds.find_first_not_of("M*-E") != std::string::npos ||
      kinds.find_first_of("M*") == std::string::npos) {
    settings.refuse(kPattern, "one of M, *, - and E for each layer, with an M or a * among them");
  }
  return kinds;
}

Mamba2Spec read_recurrence(const Settings& settings) {
  const auto either = [&](const char* older, const char* key) {
    return settings.has({older}) ? older : key;
  };
  const int width = settings.is_gguf() ? 0
                                       : settings.size({"mamba_num_heads"}, kMaxCount) *
                                             settings.size({"mamba_head_dim"}, kMaxStateSide);
  return read_mamba2(settings,
                     {either("mamba_n_groups", "n_groups"), "mamba_num_heads", "ssm_state_size",
                      either("mamba_d_conv", "conv_kernel"),
                      either("mamba_conv_bias", "use_conv_bias"), "use_bias"},
                     width);
}

ExpertsSpec read_mixture(const Settings& settings) {
  settings.require_usual({"moe_latent_size", "moe_latent_size"}, 0, "a latent mixture of experts");
  if (settings.boolean({"mlp_bias"}) == true) settings.refuse({"mlp_bias"}, "false beside experts");
  ExpertsSpec spec = read_sigmoid_experts(settings, Gate::squared_relu);
  spec.shared_size = settings.size(
      {"moe_shared_expert_intermediate_size", "expert_shared_feed_forward_length"}, kMaxWidth);
  return spec;
}

Architecture read(const Settings& settings) {
  if (settings.string({"mlp_hidden_act"}).value_or("relu2") != "relu2")
    settings.refuse({"mlp_hidden_act"}, "relu2");
  if (settings.string({"mamba_hidden_act"}).value_or("silu") != "silu")
    settings.refuse({"mamba_hidden_act"}, "silu");
  Transformer model = read_transformer(settings);
  const std::string kinds = read_kinds(settings);
  model.layers = static_cast<int>(kinds.size());
  model.attention.rope.reset();
  model.attention.interleaved_in_gguf = true;
  model.mlp.gate = Gate::squared_relu;
  read_mlp_bias(settings, model);
  Outline& outline = model.outline;
  outline.norm_epsilon = static_cast<float>(
      settings.number({"layer_norm_epsilon"}, 0, 1).value_or(outline.norm_epsilon));
  outline.respellings = {{"embed_tokens", "embeddings"},
                         {"model.norm.", "model.norm_f."},
                         {"self_attn.", "mixer."},
                         {"mamba.", "mixer."},
                         {"mlp.", "mixer."},
                         {"shared_expert.", "shared_experts."}};

  std::vector<LayerPlan> layers = model.plan();
  for (int layer = 0; layer < model.layers; ++layer) {
    auto& [mixer, feed_forward, further] = layers[layer];
    mixer.norm = feed_forward.norm = {"norm.weight", "attn_norm.weight"};
    if (kinds[layer] == 'M') mixer.block = mamba2(read_recurrence(settings));
    if (kinds[layer] == 'E') feed_forward.block = experts(read_mixture(settings));
    (kinds[layer] == 'M' || kinds[layer] == '*' ? feed_forward : mixer).block = nullptr;
  }
  return {outline, layers};
}

}  // namespace

Family family() { return {{"nemotron_h"}, {"nemotron_h", "nemotron_h_moe"}, kDefaults, read}; }

}  // namespace paceline::families::nemotron_h
