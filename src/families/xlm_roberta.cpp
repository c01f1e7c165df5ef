#include "families/encoders.h"
#include "families/family.h"

namespace paceline::families::xlm_roberta {
namespace {

constexpr const char* kDefaults =
    R"({"max_position_embeddings": 512, "type_vocab_size": 2, "layer_norm_eps": 1e-12})";

Architecture read(const Settings& settings) {
  return read_bert(settings, settings.integer({"pad_token_id"}, 0, kMaxTokens).value_or(1));
}

void add_classifier(const Settings& /*settings*/, Architecture& architecture) {
  using enum PoolingStage::Activation;
  architecture.pooling->mode = PoolingMode::first;
  add_stage(architecture, "classifier.dense", architecture.hidden_size, true, tanh);
  add_stage(architecture, "classifier.out_proj", 1, true, none);
}

}  // namespace

Family family() {
  return {.model_types = {"xlm-roberta", "roberta"},
          .defaults = kDefaults,
          .read = read,
          .gives = Family::Gives::vectors,
          .add_classifier = add_classifier};
}

}  // namespace paceline::families::xlm_roberta
