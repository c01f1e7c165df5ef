#include "model/architecture.h"

#include <algorithm>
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
  respell();
}

Architecture::Architecture(Outline outline, std::span<const LayerPlan> plans, const Stem& stem)
    : Outline(std::move(outline)) {
  const auto count = static_cast<int>(plans.size());
  for (int layer = 0; layer < count; ++layer) {
    const std::string prefix = stem.layer_prefix + std::to_string(stem.first_layer + layer) + ".";
    Declarations declare(*this, prefix, layer, count);
    Layer built;
    if (plans[layer].mixer.block) {
      built.mixer = declare.sublayer(plans[layer].mixer);
      last_mixed = declare.last_output();
    }
    if (plans[layer].feed_forward.block)
      built.rest.push_back(declare.sublayer(plans[layer].feed_forward));
    for (const SublayerPlan& plan : plans[layer].further)
      built.rest.push_back(declare.sublayer(plan));
    layers.push_back(std::move(built));
  }
  if (logit_cap > 0) features.insert(Feature::soft_cap);
  final_norm = Declarations(*this, "", 0, count).norm(stem.final_norm, hidden_size);
  if (final_norm) vectors[final_norm.index].divisor = logit_divisor;
}

void Architecture::respell() {
  const auto respell_one = [&](std::string& name) {
    for (const auto& [usual, own] : respellings) {
      const std::size_t place = name.find(usual);
      if (place != std::string::npos) name.replace(place, usual.size(), own);
    }
  };
  const auto respell_all = [&](TensorSpecs& tensors) {
    for (TensorSpec& tensor : tensors) {
      respell_one(tensor.name);
      respell_one(tensor.adapted_as);
    }
  };
  std::ranges::for_each(embedding.layouts, respell_all);
  for (MatrixSpec& matrix : matrices) std::ranges::for_each(matrix.layouts, respell_all);
  for (VectorSpec& vector : vectors) respell_all(vector.tensors);
}

}  // namespace paceline
