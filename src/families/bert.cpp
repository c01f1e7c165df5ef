#include "families/encoders.h"
#include "families/family.h"

namespace paceline::families::bert {
namespace {

constexpr const char* kDefaults =
    R"({"max_position_embeddings": 512, "type_vocab_size": 2, "layer_norm_eps": 1e-12})";

Architecture read(const Settings& settings) { return read_bert(settings, std::nullopt); }

void add_classifier(const Settings& /*settings*/, Architecture& architecture) {
  using enum PoolingStage::Activation;
  architecture.pooling->mode = PoolingMode::first;
  add_stage(architecture, "pooler.dense", architecture.hidden_size, true, tanh);
  add_stage(architecture, "classifier", 1, true, none);
}

}  // namespace

Family family() {
  return {.model_types = {"bert"},
          .defaults = kDefaults,
          .read = read,
          .gives = Family::Gives::vectors,
          .add_classifier = add_classifier};
}

}  // namespace paceline::families::bert
