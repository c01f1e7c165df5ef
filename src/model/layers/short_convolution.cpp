#include "model/layers/short_convolution.h"

#include "model/layers/causal_convolution.h"

namespace paceline {
namespace {

class ShortConvolution final : public Block {
 public:
  ShortConvolution(const ShortConvolutionSpec& spec, Declarations& declare)
      : convolution_(
            {.weights = {"conv.conv.weight", "shortconv.conv.weight"},
             .bias = spec.bias ? TensorName{"conv.conv.bias", "shortconv.conv.bias"} : TensorName(),
             .channels = declare.hidden_size(),
             .taps = spec.taps,
             .activated = false},
            declare) {
    const int hidden = declare.hidden_size();
    const Parts bcx =
        unzipped({"conv.in_proj.weight", "shortconv.in_proj.weight"}, 1, {hidden, hidden, hidden});
    project_inputs_ = declare.linear({bcx[0], bcx[2]}, hidden, spec.bias,
                                     {.fusion = Fusion::gated, .adaptable = true});
    project_gates_ = declare.linear({bcx[1]}, hidden, spec.bias, {.adaptable = true});
    output_ = declare.output({"conv.out_proj.weight", "shortconv.out_proj.weight"}, hidden,
                             spec.bias, {.adaptable = true});
    inputs_ = declare.log(declare.rows({"heads", hidden}), hidden);
    gates_ = declare.rows({"gates", hidden});
  }

  void run(Forward& forward) const override {
    forward.project_input(project_inputs_, inputs_.rows, Gate::identity);
    forward.project_input(project_gates_, gates_);
    forward.log_guesses(inputs_);
    convolution_.run(forward, inputs_.rows, output_.input);
    forward.backend().gate(forward.pass(), {.values = forward[output_.input],
                                            .gates = forward[gates_],
                                            .rows = forward.row_count(),
                                            .activation = Activation::identity});
    forward.project_output(output_);
  }

  void replay(Forward& forward) const override {
    forward.recall_guesses(inputs_);
    convolution_.run(forward, inputs_.rows, output_.input);
  }

 private:
  CausalConvolution convolution_;
  Linear project_inputs_;
  Linear project_gates_;
  OutputLinear output_;
  GuessLog inputs_;
  RowsId gates_;
};

}  // namespace

BlockMaker short_convolution(const ShortConvolutionSpec& spec) {
  return maker_of<ShortConvolution>(spec);
}

}  // namespace paceline
