// Ministral 3. Its queries grow with their position, which RoPE's settings say. The text part of a
// mistral3 may also be a plain mistral.

#include "families/family.h"

namespace paceline::families::ministral3 {
namespace {

constexpr const char* kDefaults = R"({
    "vocab_size": 131072, "num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5,
    "max_position_embeddings": 262144, "rope_theta": 1e6})";

Architecture read(const Settings& settings) {
  Transformer model = read_transformer(settings);
  interleave_heads_in_gguf(settings, model);
  read_window(settings, model);
  return model.build();
}

}  // namespace

Family family() { return {{"ministral3", "mistral3"}, {"mistral3"}, kDefaults, read}; }

}  // namespace paceline::families::ministral3
