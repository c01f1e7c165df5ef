#include "families/family.h"

namespace paceline::families::gpt_oss {
namespace {

constexpr const char* kDefaults = R"({
    "vocab_size": 201088, "hidden_size": 2880, "intermediate_size": 2880, "num_hidden_layers": 36,
    "num_attention_heads": 64, "num_key_value_heads": 8, "head_dim": 64, "sliding_window": 128,
    "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "attention_bias": true,
    "num_local_experts": 128, "num_experts_per_tok": 4, "rope_theta": 150000})";

Architecture read(const Settings& settings) {
  settings.require_usual({"swiglu_limit"}, 7, "another limit");
  settings.require_usual({"swiglu_alpha"}, 1.702, "another slope");
  if (!settings.is_gguf() && !settings.has({"rope_parameters"}) && !settings.has({"rope_scaling"}))
    settings.refuse({"rope_scaling"}, "given");
  Transformer model = read_transformer(settings);
  model.attention.sinks = true;
  read_attention_bias(settings, model);
  read_window(settings, model, {.period = 2});
  read_layer_types(settings, model);
  // Older GGUF files do not say so.
  if (settings.is_gguf() && !settings.has({nullptr, "rope.scaling.yarn_truncate"}) &&
      model.attention.rope)
    model.attention.rope->whole_pairs = false;

  std::optional<ExpertsSpec> spec =
      read_experts(settings, {"intermediate_size", "feed_forward_length"}, Gate::clamped);
  if (!spec) settings.refuse({"num_local_experts"}, "at least 1");
  spec->biased = true;
  model.outline.respellings = {{"mlp.gate.", "mlp.router."}};

  std::vector<LayerPlan> layers = model.plan();
  for (LayerPlan& layer : layers) {
    layer.feed_forward.block = experts(*spec);
    layer.feed_forward.norm.gguf = "post_attention_norm.weight";
  }
  return {model.outline, layers};
}

}  // namespace

Family family() { return {{"gpt_oss"}, {"gpt-oss"}, kDefaults, read, "mxfp4"}; }

}  // namespace paceline::families::gpt_oss
