#include "model/layers/layer_norm.h"

#include "model/forward.h"

namespace paceline {

LayerNorm::LayerNorm(const LayerNormSpec& spec, Declarations& declare) {
  if (spec.name.empty()) return;
  declare.need(Feature::encoders);
  weights_ = declare.vector({spec.name + ".weight"}, {declare.hidden_size()});
  if (spec.biased) bias_ = declare.vector({spec.name + ".bias"}, {declare.hidden_size()});
}

void LayerNorm::apply(const Forward& forward, const Rows& input, Rows& output, int rows) const {
  if (!weights_) return;
  forward.backend().layer_norm(forward.pass(), {.input = &input,
                                                .weights = forward[weights_],
                                                .bias = forward[bias_],
                                                .epsilon = forward.norm_epsilon(),
                                                .output = &output,
                                                .rows = rows});
}

BlockNorms::BlockNorms(const BlockNormsSpec& spec, Declarations& declare)
    : before_(spec.before, declare),
      after_(spec.after, declare),
      normed_(before_ ? declare.rows({"normed", declare.hidden_size()}) : RowsId()) {}

void BlockNorms::project_input(Forward& forward, const Linear& linear, RowsId output,
                               Gate gate) const {
  if (!before_) return forward.project_input(linear, output, gate);
  before_.apply(forward, *forward.input(), *forward[normed_], forward.row_count());
  forward.backend().project(forward.pass(), {.input = forward[normed_],
                                             .weights = forward[linear.weights].front().get(),
                                             .output = forward[output],
                                             .rows = forward.row_count(),
                                             .bias = forward[linear.bias],
                                             .gate = gate});
}

void BlockNorms::project_output(Forward& forward, const OutputLinear& output) const {
  forward.project_output(output);
  after_.apply(forward, *forward.output(), *forward.output(), forward.row_count());
}

}  // namespace paceline
