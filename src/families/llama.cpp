#include "families/family.h"

namespace paceline::families::llama {
namespace {

constexpr const char* kDefaults = R"({"max_position_embeddings": 2048})";

Architecture read(const Settings& settings) {
  Transformer model = read_transformer(settings);
  read_attention_bias(settings, model);
  read_mlp_bias(settings, model);
  interleave_heads_in_gguf(settings, model);
  return model.build();
}

}  // namespace

Family family() { return {{"llama"}, {"llama"}, kDefaults, read}; }

}  // namespace paceline::families::llama
