#include "model/declarations.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace paceline {
namespace {

template <class Spec>
Id<Spec> append_to(std::vector<Spec>& list, Spec spec) {
  list.push_back(std::move(spec));
  return {static_cast<int>(list.size()) - 1};
}

template <class Spec>
Id<Spec> share_in(std::vector<Spec>& list, const Spec& spec) {
  const auto found = std::ranges::find(list, spec);
  return found == list.end() ? append_to(list, spec)
                             : Id<Spec>{static_cast<int>(found - list.begin())};
}

}  // namespace

Parts unzipped(const TensorName& name, int groups, const std::vector<int>& sizes) {
  const int period = std::reduce(sizes.begin(), sizes.end());
  Parts parts;
  int first = 0;
  for (const int size : sizes) {
    parts.push_back({.name = name, .outputs = groups * period, .slice = {period, first, size}});
    first += size;
  }
  return parts;
}

Declarations::Declarations(Architecture& architecture, std::string prefix, int layer, int layers)
    : architecture_(architecture),
      prefix_(std::move(prefix)),
      transformers_prefix_(architecture.is_gguf ? "model.layers." + std::to_string(layer) + "."
                                                : prefix_),
      layer_(layer),
      layers_(layers) {}

MatrixId Declarations::matrix(const std::vector<Parts>& layouts, int inputs, MatrixSpec spec) {
  for (const Parts& parts : layouts) {
    if (!choose(parts.front().name).empty()) spec.layouts.push_back(tensors_of(parts, inputs));
  }
  return append_to(architecture_.matrices, std::move(spec));
}

Linear Declarations::linear(const Parts& parts, int inputs, bool biased, MatrixSpec spec) {
  const MatrixId weights = matrix({parts}, inputs, std::move(spec));
  if (!biased) return {weights};
  TensorSpecs biases = tensors_of(parts, inputs);
  for (TensorSpec& bias : biases) {
    bias.name.replace(bias.name.rfind("weight"), std::string::npos, "bias");
    bias.shape.pop_back();
  }
  return {weights, append_to(architecture_.vectors, {std::move(biases)})};
}

OutputLinear Declarations::output(const TensorName& name, int inputs, bool biased,
                                  MatrixSpec spec) {
  const Linear product = linear({{name, hidden_size()}}, inputs, biased, std::move(spec));
  last_output_ = product.weights;
  return {product, rows({"output", inputs}),
          rows({.purpose = "output", .width = inputs, .only_logit_rows = true})};
}

VectorId Declarations::vector(const TensorName& name, const std::vector<std::int64_t>& shape,
                              decltype(VectorSpec::change) change) {
  return choose(name).empty() ? VectorId() : vectors({choose(name)}, shape, std::move(change));
}

VectorId Declarations::vectors(const std::vector<std::string>& names,
                               const std::vector<std::int64_t>& shape,
                               decltype(VectorSpec::change) change) {
  VectorSpec spec{.change = std::move(change)};
  for (const std::string& name : names) spec.tensors.push_back({prefix_ + name, shape});
  return append_to(architecture_.vectors, std::move(spec));
}

VectorId Declarations::norm(const TensorName& name, int size) {
  const VectorId id = vector(name, {size});
  if (id && !is_gguf()) architecture_.vectors.back().offset = architecture_.norm_offset;
  return id;
}

VectorId Declarations::ones(int size) {
  const auto fill = [size](std::vector<float>& values) { values.assign(size, 1); };
  return append_to(architecture_.vectors, {.change = fill});
}

TableId Declarations::table(const TensorName& name, int width) {
  need(Feature::lookups);
  return append_to(architecture_.tables,
                   {prefix_ + choose(name), {architecture_.vocabulary, width}});
}

Sublayer Declarations::sublayer(const SublayerPlan& plan) {
  const VectorId input_norm = norm(plan.norm, hidden_size());
  return {plan.block(*this), input_norm, norm(plan.output_norm, hidden_size()), plan.scale};
}

RowsId Declarations::rows(const RowsSpec& spec) { return share_in(architecture_.rows, spec); }

RopeId Declarations::rope(const RopeConfig& config) {
  return share_in(architecture_.ropes, config);
}

KvId Declarations::keys_and_values(const KvSpec& spec) {
  return append_to(architecture_.keys_and_values, spec);
}

StateId Declarations::state(const StatePart& part) { return append_to(architecture_.states, part); }

GuessLog Declarations::log(RowsId rows, int width) {
  return {rows, width, std::exchange(architecture_.log_width, architecture_.log_width + width)};
}

TensorSpecs Declarations::tensors_of(const Parts& parts, int inputs) const {
  TensorSpecs tensors;
  for (const Part& part : parts) {
    tensors.push_back({prefix_ + choose(part.name),
                       {part.outputs, inputs},
                       part.interleaved,
                       part.slice,
                       part.form,
                       transformers_prefix_ + part.name.transformers});
  }
  return tensors;
}

}  // namespace paceline
