// GGUF stores it as llama.

#include "families/family.h"

namespace paceline::families::mistral {
namespace {

constexpr const char* kDefaults = R"({
    "num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096})";

Architecture read(const Settings& settings) {
  Transformer model = read_transformer(settings);
  read_window(settings, model);
  read_layer_types(settings, model);
  return model.build();
}

}  // namespace

Family family() { return {{"mistral"}, {}, kDefaults, read}; }

}  // namespace paceline::families::mistral
