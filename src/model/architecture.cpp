#include "model/architecture.h"

#include <utility>

#include "model/declarations.h"

namespace paceline {
std::string member_name(std::string name, int member) {
  const std::size_t place = name.find("{}");
  return place == std::string::npos ? name : name.replace(place, 2, std::to_string(member));
}

Architecture::Architecture(const Outline& outline, std::span<const LayerPlan> plans)
    : Architecture(outline, plans,
                   {.layer_prefix = outline.is_gguf ? "blk." : "model.layers.",
                    .final_norm = {"model.norm.weight", "output_norm.weight"}}) {
  const auto table = [&](const char* name) {
    return MatrixSpec{.layouts = {{{name, {vocabulary, hidden_size}}}}};
  };
  embedding = table(is_gguf ? "token_embd.weight" : "model.embed_tokens.weight");
  head = table(is_gguf ? "output.weight" : "lm_head.weight");
  // An error in the head goes straight into the logits, with no later layer to average it out.
  head.precision = MatrixSpec::Precision::at_least_q8;
}

Architecture::Architecture(Outline outline, std::span<const LayerPlan> plans, const Stem& stem)
    : Outline(std::move(outline)) {
  const auto count = static_cast<int>(plans.size());
  for (int layer = 0; layer < count; ++layer) {
    const std::string prefix = stem.layer_prefix + std::to_string(stem.first_layer + layer) + ".";
    Declarations declare(*this, prefix, layer, count);
    Layer built{declare.sublayer(plans[layer].mixer)};
    last_mixed = declare.last_output();
    built.rest.push_back(declare.sublayer(plans[layer].feed_forward));
    for (const SublayerPlan& plan : plans[layer].further)
      built.rest.push_back(declare.sublayer(plan));
    layers.push_back(std::move(built));
  }
  if (logit_cap > 0) features.insert(Feature::soft_cap);
  final_norm = Declarations(*this, "", 0, count).norm(stem.final_norm, hidden_size);
  vectors[final_norm.index].divisor = logit_divisor;
}

}  // namespace paceline
