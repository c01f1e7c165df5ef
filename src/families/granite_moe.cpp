#include "families/family.h"

namespace paceline::families::granite_moe {
namespace {

constexpr const char* kDefaults = R"({
    "max_position_embeddings": 2048, "attention_multiplier": 1, "num_local_experts": 8,
    "num_experts_per_tok": 2})";

Architecture read(const Settings& settings) {
  Transformer model = read_transformer(settings);
  read_attention_bias(settings, model);
  read_multipliers(settings, model);
  interleave_heads_in_gguf(settings, model);

  std::optional<ExpertsSpec> spec =
      read_experts(settings, {"intermediate_size", "feed_forward_length"}, model.mlp.gate);
  if (!spec) settings.refuse({"num_local_experts"}, "at least 1");
  model.outline.respellings = granite_experts();

  std::vector<LayerPlan> layers = model.plan();
  for (LayerPlan& layer : layers) layer.feed_forward.block = experts(*spec);
  return {model.outline, layers};
}

}  // namespace

Family family() { return {{"granitemoe"}, {"granitemoe"}, kDefaults, read}; }

}  // namespace paceline::families::granite_moe
