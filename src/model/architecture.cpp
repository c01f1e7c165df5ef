#include "model/architecture.h"

#include <utility>

#include "model/declarations.h"

namespace paceline {
namespace {

Sublayer build(const SublayerPlan& plan, Declarations& declare) {
  const int width = declare.hidden_size();
  const VectorId norm = declare.norm(plan.norm, width);
  return {plan.block(declare), norm, declare.norm(plan.output_norm, width), plan.scale};
}

}  // namespace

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
    const Sublayer mixer = build(plans[layer].mixer, declare);
    last_mixed = declare.last_output();
    layers.push_back({mixer, build(plans[layer].feed_forward, declare)});
  }
  final_norm = Declarations(*this, "", 0, count).norm(stem.final_norm, hidden_size);
  vectors[final_norm.index].divisor = logit_divisor;
}

}  // namespace paceline
