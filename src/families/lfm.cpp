// LFM2, its mixture of experts, and LFM3. Most of their mixers are short convolutions.

#include "families/family.h"
#include "model/layers/short_convolution.h"

namespace paceline::families {
namespace lfm {
namespace {

/// Which layers are convolutions, and which of the others have a window.
std::vector<bool> read_convolutions(const Settings& settings, Transformer& model, bool is_lfm3) {
  const std::vector<std::string> types =
      settings.words("layer_types", {"conv", "full_attention", "sliding_attention"});
  if (!types.empty() && std::ssize(types) < model.layers)
    settings.refuse({"layer_types"}, "a list with a type for each layer");
  const auto usual_type = [&](int layer) {
    if (is_lfm3 && layer % 4 == 0 && layer > 0) return "sliding_attention";
    const bool attends =
        is_lfm3 ? layer % 4 == 2
                : !settings.has({"full_attn_idxs"}) ||
                      std::ranges::count(settings.numbers({"full_attn_idxs"}), layer) > 0;
    return attends ? "full_attention" : "conv";
  };
  std::vector<bool> convolutions;
  for (int layer = 0; layer < model.layers; ++layer) {
    if (settings.is_gguf()) {
      convolutions.push_back(settings.layer_has(layer, "shortconv.conv.weight"));
      continue;
    }
    const std::string type = types.empty() ? usual_type(layer) : types[layer];
    if (type == "full_attention") model.unwindowed_layers.listed.push_back(layer);
    convolutions.push_back(type == "conv");
  }
  return convolutions;
}

Transformer read_shared_settings(const Settings& settings) {
  const bool is_old = settings.has({"block_ff_dim"});
  Transformer model = read_transformer(
      settings, {is_old ? "block_ff_dim" : "intermediate_size", "feed_forward_length"});
  Outline& outline = model.outline;
  outline.norm_epsilon =
      static_cast<float>(settings.number({"norm_eps"}, 0, 1).value_or(outline.norm_epsilon));
  outline.tied_embeddings = settings.boolean({"tie_embedding"}).value_or(outline.tied_embeddings);
  outline.respellings = {{"model.norm.", "model.embedding_norm."},
                         {"input_layernorm", "operator_norm"},
                         {"post_attention_layernorm", "ffn_norm"},
                         {"mlp.gate.e_score_correction_bias", "mlp.expert_bias"},
                         {"mlp.", "feed_forward."},
                         {"gate_proj.", "w1."},
                         {"up_proj.", "w3."},
                         {"down_proj.", "w2."},
                         {"g_proj.", "gate_proj."}};
  model.attention.head_norms = true;
  read_window(settings, model);
  return model;
}

std::vector<LayerPlan> plan(const Settings& settings, Transformer& model, bool is_lfm3) {
  const std::vector<bool> convolutions = read_convolutions(settings, model, is_lfm3);
  const ShortConvolutionSpec spec{settings.size({"conv_L_cache", "shortconv.l_cache"}, kMaxTaps),
                                  settings.boolean({"conv_bias"}).value_or(false)};
  std::vector<LayerPlan> layers = model.plan();
  for (int layer = 0; layer < model.layers; ++layer) {
    if (convolutions[layer]) layers[layer].mixer.block = short_convolution(spec);
  }
  return layers;
}

/// config.json gives the width of an MLP without a gate that would have as many weights.
int adjusted_size(const Settings& settings, int size) {
  if (!settings.boolean({"block_auto_adjust_ff_dim"}).value_or(false)) return size;
  size = 2 * size / 3;
  const std::optional<double> factor = settings.number({"block_ffn_dim_multiplier"}, 0.01, 16);
  if (!factor) return size;
  const int unit = settings.size({"block_multiple_of"}, kMaxCount);
  return (static_cast<int>(*factor * size) + unit - 1) / unit * unit;
}

template <bool kExperts>
Architecture read_second(const Settings& settings) {
  Transformer model = read_shared_settings(settings);
  if (!kExperts) model.mlp.size = std::max(adjusted_size(settings, model.mlp.size), 1);
  model.outline.respellings.insert(model.outline.respellings.end(),
                                   {{"output_norm.", "token_embd_norm."},
                                    {"self_attn.o_proj", "self_attn.out_proj"},
                                    {".q_norm", ".q_layernorm"},
                                    {".k_norm", ".k_layernorm"}});
  std::vector<LayerPlan> layers = plan(settings, model, false);
  if (!kExperts) return {model.outline, layers};

  ExpertsSpec spec = read_sigmoid_experts(settings, Gate::silu);
  const int dense =
      settings.integer({"num_dense_layers", "leading_dense_block_count"}, 0, kMaxCount).value_or(0);
  if (!settings.boolean({"use_expert_bias"})
           .value_or(settings.layer_has(dense, "exp_probs_b.bias")))
    spec.choice_bias = {};
  for (int layer = dense; layer < model.layers; ++layer)
    layers[layer].feed_forward.block = experts(spec);
  return {model.outline, layers};
}

Architecture read_third(const Settings& settings) {
  Transformer model = read_shared_settings(settings);
  // The published config calls its RoPE "default", and means "proportional".
  if (auto& rope = model.attention.rope; rope && rope->size < model.attention.head_size)
    make_proportional(*rope, model.attention.head_size);
  model.window_rope = read_window_rope(settings, model, {.size = model.attention.head_size});
  model.attention.head_gates = settings.boolean({"use_attention_gate"})
                                   .value_or(any_layer_has(settings, "attn_gate.weight"));
  read_attention_bias(settings, model);
  std::vector<LayerPlan> layers = plan(settings, model, true);
  if (settings.boolean({"use_sandwich_norm"})
          .value_or(settings.layer_has(0, "post_ffw_norm.weight"))) {
    for (auto& [mixer, feed_forward, further] : layers) {
      mixer.output_norm = {"post_operator_norm.weight", "post_attention_norm.weight"};
      feed_forward.output_norm = {"post_ffn_norm.weight", "post_ffw_norm.weight"};
    }
  }
  return {model.outline, layers};
}

std::string defaults_with(const std::string& more) {
  return R"({"max_position_embeddings": 128000, "norm_eps": 1e-5, "tie_word_embeddings": true,
      "rope_theta": 1e6, )" +
         more + "}";
}

}  // namespace
}  // namespace lfm

namespace lfm2 {
Family family() {
  return {{"lfm2"},
          {"lfm2"},
          lfm::defaults_with(R"("num_key_value_heads": 8, "conv_L_cache": 3,
              "block_auto_adjust_ff_dim": true, "block_ffn_dim_multiplier": 1,
              "block_multiple_of": 256)"),
          lfm::read_second<false>};
}
}  // namespace lfm2

namespace lfm2_moe {
Family family() {
  return {{"lfm2_moe"},
          {"lfm2moe"},
          lfm::defaults_with(R"("num_key_value_heads": 8, "conv_L_cache": 3, "num_dense_layers": 2,
              "num_experts": 32, "num_experts_per_tok": 4, "use_expert_bias": true)"),
          lfm::read_second<true>};
}
}  // namespace lfm2_moe

namespace lfm3 {
Family family() {
  return {{"lfm3"},
          {"lfm3"},
          lfm::defaults_with(R"("num_key_value_heads": 4, "head_dim": 128, "conv_L_cache": 7,
              "sliding_window": 256, "use_sandwich_norm": true, "use_attention_gate": true,
              "rope_parameters": {
                "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
                "full_attention":
                  {"rope_type": "proportional", "partial_rotary_factor": 0.5, "rope_theta": 1e6}})"),
          lfm::read_third};
}
}  // namespace lfm3

}  // namespace paceline::families
