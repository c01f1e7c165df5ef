#include "families/family.h"

namespace paceline::families::qwen2 {
namespace {

constexpr const char* kDefaults = R"({
    "num_key_value_heads": 32, "max_position_embeddings": 32768, "sliding_window": 4096,
    "max_window_layers": 28})";

Architecture read(const Settings& settings) {
  Transformer model = read_transformer(settings);
  model.attention.qkv_bias = true;
  read_qwen_window(settings, model);
  return model.build();
}

}  // namespace

Family family() { return {{"qwen2"}, {"qwen2"}, kDefaults, read}; }

}  // namespace paceline::families::qwen2
