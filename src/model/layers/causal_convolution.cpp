#include "model/layers/causal_convolution.h"

#include "backend/portable_math.h"

namespace paceline {
namespace {

/// From channel by channel to tap by tap.
void transpose_taps(std::vector<float>& weights, std::size_t taps) {
  const std::vector<float> stored = weights;
  const std::size_t channels = stored.size() / taps;
  for (std::size_t i = 0; i < stored.size(); ++i)
    weights[i % taps * channels + i / taps] = stored[i];
}

void to_decay(std::vector<float>& logarithms) {
  for (float& value : logarithms) value = -static_cast<float>(portable_exp(value));
}

}  // namespace

CausalConvolution::CausalConvolution(const Spec& spec, Declarations& declare)
    : taps_(spec.taps),
      activated_(spec.activated),
      weights_(declare.vector(spec.weights, {spec.channels, spec.taps},
                              [taps = taps_](auto& weights) { transpose_taps(weights, taps); })),
      bias_(declare.vector(spec.bias, {spec.channels})),
      earlier_inputs_(declare.state({spec.taps - 1, spec.channels})) {
  declare.need(Feature::recurrence);
}

void CausalConvolution::run(Forward& forward, RowsId input, RowsId output) const {
  forward.backend().convolve(forward.pass(), {.input = forward[input],
                                              .weights = forward[weights_],
                                              .taps = taps_,
                                              .state = forward[earlier_inputs_],
                                              .output = forward[output],
                                              .bias = forward[bias_],
                                              .activated = activated_});
}

VectorId declare_decay(Declarations& declare, const std::string& module, int heads) {
  return declare.vector({module + ".A_log", "ssm_a"}, {heads},
                        declare.is_gguf() ? nullptr : to_decay);
}

}  // namespace paceline
