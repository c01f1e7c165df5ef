// OLMo 2, whose norms come after its blocks, and OLMo 3, which adds windows. GGUF calls both olmo2.

#include "families/family.h"

namespace paceline::families {
namespace olmo {
namespace {

Architecture read(const Settings& settings) {
  Transformer model = read_transformer(settings);
  model.attention.whole_norms = true;
  read_attention_bias(settings, model);
  read_window(settings, model, {.period = 4});
  read_layer_types(settings, model);
  // Only the layers without a window are stretched.
  const RopeConfig global = model.attention.rope.value_or(RopeConfig());
  const RopeConfig plain{.size = global.size, .theta = global.theta};
  model.window_rope = read_window_rope(settings, model, plain);

  std::vector<LayerPlan> layers = model.plan();
  for (LayerPlan& layer : layers) {
    norm_outputs(layer);
    layer.mixer.norm = layer.feed_forward.norm = {};
  }
  return {model.outline, layers};
}

std::string defaults_with(const std::string& more) {
  return R"({"max_position_embeddings": 2048, "rms_norm_eps": 1e-5)" + more + "}";
}

}  // namespace
}  // namespace olmo

namespace olmo2 {
Family family() { return {{"olmo2"}, {"olmo2"}, olmo::defaults_with(""), olmo::read}; }
}  // namespace olmo2

namespace olmo3 {
Family family() {
  return {{"olmo3"},
          {},
          olmo::defaults_with(R"(, "sliding_window": 4096, "rope_theta": 5e5)"),
          olmo::read};
}
}  // namespace olmo3

}  // namespace paceline::families
