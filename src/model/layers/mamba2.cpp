#include "model/layers/mamba2.h"

#include "model/layers/causal_convolution.h"

namespace paceline {
namespace {

class Mamba2 final : public Block {
 public:
  Mamba2(const Mamba2Spec& spec, Declarations& declare)
      : spec_(spec),
        values_(spec.heads * spec.head_size),
        channels_(values_ + 2 * spec.groups * spec.state_size),
        convolution_(
            {.weights = {"mamba.conv1d.weight", "ssm_conv1d.weight"},
             .bias = spec.convolution_bias ? TensorName{"mamba.conv1d.bias", "ssm_conv1d.bias"}
                                           : TensorName(),
             .channels = channels_,
             .taps = spec.taps},
            declare) {
    declare.need(Feature::head_steps);
    // The gates move to the end, so that what a guess logs lies together.
    const int logged = channels_ + spec.heads;
    const Parts parts = unzipped({"mamba.in_proj.weight", "ssm_in.weight"}, 1, {values_, logged});
    project_ =
        declare.linear({parts[1], parts[0]}, declare.hidden_size(), spec.bias, {.adaptable = true});
    decay_ = declare_decay(declare, "mamba", spec.heads);
    bias_ = declare.vector({"mamba.dt_bias", "ssm_dt.bias"}, {spec.heads});
    skip_ = declare.vector({"mamba.D", "ssm_d"}, {spec.heads});
    const int norms = declare.is_gguf() ? spec.groups : 1;
    norm_ = declare.vector({"mamba.norm.weight", "ssm_norm.weight"}, {norms, values_ / norms});
    output_ = declare.output({"mamba.out_proj.weight", "ssm_out.weight"}, values_, spec.bias,
                             {.adaptable = true});

    projected_ = declare.log(declare.rows({"heads", logged + values_}), logged);
    convolved_ = declare.rows({"convolved", channels_});
    memory_ = declare.state({spec.heads * spec.state_size, spec.head_size});
  }

  void run(Forward& forward) const override {
    forward.project_input(project_, projected_.rows);
    forward.log_guesses(projected_);
    advance(forward, forward[output_.input]);
    const HeadColumns groups{forward[output_.input], 0, values_ / spec_.groups};
    forward.backend().norm_heads(forward.pass(),
                                 {groups, groups, spec_.groups, groups.step, forward[norm_],
                                  forward.norm_epsilon(), forward.row_count()});
    forward.project_output(output_);
  }

  void replay(Forward& forward) const override {
    forward.recall_guesses(projected_);
    advance(forward, nullptr);
  }

 private:
  void advance(Forward& forward, Rows* output) const {
    convolution_.run(forward, projected_.rows, convolved_);
    forward.backend().run_selective_scan(forward.pass(), {.groups = spec_.groups,
                                                          .heads = spec_.heads,
                                                          .state_size = spec_.state_size,
                                                          .head_size = spec_.head_size,
                                                          .inputs = forward[convolved_],
                                                          .projected = forward[projected_.rows],
                                                          .first_step = channels_,
                                                          .decay = forward[decay_],
                                                          .bias = forward[bias_],
                                                          .skip = forward[skip_],
                                                          .state = forward[memory_],
                                                          .output = output});
  }

  Mamba2Spec spec_;
  int values_;
  int channels_;
  CausalConvolution convolution_;
  Linear project_;
  VectorId decay_;
  VectorId bias_;
  VectorId skip_;
  VectorId norm_;
  OutputLinear output_;
  GuessLog projected_;
  RowsId convolved_;
  StateId memory_;
};

}  // namespace

BlockMaker mamba2(const Mamba2Spec& spec) { return maker_of<Mamba2>(spec); }

}  // namespace paceline
