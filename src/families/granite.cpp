#include "families/family.h"

namespace paceline::families::granite {
namespace {

constexpr const char* kDefaults = R"({"max_position_embeddings": 2048, "attention_multiplier": 1})";

Architecture read(const Settings& settings) {
  Transformer model = read_transformer(settings);
  read_attention_bias(settings, model);
  read_mlp_bias(settings, model);
  read_multipliers(settings, model);
  interleave_heads_in_gguf(settings, model);
  // Granite's GGUF files use this key to switch RoPE off.
  if (settings.boolean({nullptr, "rope.scaling.finetuned"}) == false) model.attention.rope.reset();
  return model.build();
}

}  // namespace

Family family() { return {{"granite"}, {"granite"}, kDefaults, read}; }

}  // namespace paceline::families::granite
