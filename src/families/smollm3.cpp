#include "families/family.h"

namespace paceline::families::smollm3 {
namespace {

constexpr const char* kDefaults = R"({
    "num_key_value_heads": 4, "max_position_embeddings": 32768, "rope_theta": 2e6,
    "tie_word_embeddings": true})";

LayerSet unrotated_layers(const Settings& settings, int layers) {
  const int period = settings.integer({"no_rope_layer_interval"}, 1, kMaxCount).value_or(4);
  // Despite the key's name, 1 marks a layer that has RoPE.
  if (const auto marks = settings.marks("no_rope_layers", layers, "0", "1")) return set_of(*marks);
  return read_pattern(settings, "attention.rope_pattern", layers).value_or(LayerSet{period});
}

Architecture read(const Settings& settings) {
  Transformer model = read_transformer(settings);
  read_attention_bias(settings, model);
  read_mlp_bias(settings, model);
  interleave_heads_in_gguf(settings, model);
  model.unrotated_layers = unrotated_layers(settings, model.layers);

  // If there is a window, it is usually in the layers without RoPE.
  LayerSet rotated;
  for (int layer = 0; layer < model.layers; ++layer) {
    if (!model.unrotated_layers.contains(layer)) rotated.listed.push_back(layer);
  }
  read_optional_window(settings, model, rotated);
  read_layer_types(settings, model);
  return model.build();
}

}  // namespace

Family family() { return {{"smollm3"}, {"smollm3"}, kDefaults, read}; }

}  // namespace paceline::families::smollm3
