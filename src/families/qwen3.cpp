#include "families/family.h"

namespace paceline::families::qwen3 {
namespace {

constexpr const char* kDefaults = R"({
    "num_key_value_heads": 32, "head_dim": 128, "max_position_embeddings": 32768,
    "sliding_window": 4096, "max_window_layers": 28})";

Architecture read(const Settings& settings) {
  Transformer model = read_transformer(settings);
  model.attention.head_norms = true;
  read_attention_bias(settings, model);
  read_qwen_window(settings, model);
  return model.build();
}

}  // namespace

Family family() {
  return {{"qwen3"}, {"qwen3"}, kDefaults, read, {}, Family::Gives::text_or_vectors};
}

}  // namespace paceline::families::qwen3
