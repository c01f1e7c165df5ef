#include "families/family.h"

namespace paceline::families::phi3 {
namespace {

constexpr const char* kDefaults = R"({
    "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5})";

Architecture read(const Settings& settings) {
  Transformer model = read_transformer(settings);
  model.attention.fused = model.mlp.fused = true;
  read_window(settings, model);
  return model.build();
}

}  // namespace

Family family() { return {{"phi3"}, {"phi3"}, kDefaults, read}; }

}  // namespace paceline::families::phi3
