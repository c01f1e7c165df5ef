#include "model/layers/delta_net.h"

#include "model/layers/causal_convolution.h"

namespace paceline {
namespace {

class DeltaNet final : public Block {
 public:
  DeltaNet(const DeltaNetSpec& spec, Declarations& declare)
      : spec_(spec),
        keys_(spec.key_heads * spec.key_size),
        values_(spec.value_heads * spec.value_size),
        channels_(2 * keys_ + values_),
        convolution_({{"linear_attn.conv1d.weight", "ssm_conv1d.weight"}, {}, channels_, spec.taps},
                     declare) {
    declare_inputs(declare);
    decay_ = declare_decay(declare, "linear_attn", spec.value_heads);
    bias_ = declare.vector({"linear_attn.dt_bias", "ssm_dt.bias"}, {spec.value_heads});
    // Unlike the model's other norms, it has no offset.
    norm_ = declare.vector({"linear_attn.norm.weight", "ssm_norm.weight"}, {spec.value_size});
    output_ = declare.output({"linear_attn.out_proj.weight", "ssm_out.weight"}, values_, false,
                             {.adaptable = takes_adapters()});

    projected_ = declare.rows({"heads", channels_ + values_});
    rates_ = declare.rows({"rates", 2 * spec.value_heads});
    convolved_ = declare.rows({"convolved", channels_});
    memory_ = declare.state({spec.value_heads * spec.key_size, spec.value_size});
    logs_ = {declare.log(projected_, channels_), declare.log(rates_, 2 * spec.value_heads)};
  }

  void run(Forward& forward) const override {
    forward.project_input(project_heads_, projected_);
    forward.project_input(project_rates_, rates_);
    for (const GuessLog& log : logs_) forward.log_guesses(log);
    advance(forward, forward[output_.input]);
    forward.project_output(output_);
  }

  void replay(Forward& forward) const override {
    for (const GuessLog& log : logs_) forward.recall_guesses(log);
    advance(forward, nullptr);
  }

 private:
  /// Adapters are made for the heads in transformers' order.
  bool takes_adapters() const {
    return !spec_.keys_in_turn || spec_.key_heads == spec_.value_heads;
  }

  /// One matrix makes the queries, keys, values and gates, and another each head's b and a.
  void declare_inputs(Declarations& declare) {
    const int heads = spec_.value_heads;
    const int shared = heads / spec_.key_heads;
    const int own_values = shared * spec_.value_size;
    const Parts apart = {{{"linear_attn.in_proj_qkv.weight", "attn_qkv.weight"}, channels_},
                         {{"linear_attn.in_proj_z.weight", "attn_gate.weight"}, values_}};
    const Parts merged = {{{"", "attn_qkv_gate.weight"}, channels_ + values_}};
    // Qwen3-Next keeps all that belongs to one key head together.
    const Parts by_key_head =
        unzipped({"linear_attn.in_proj_qkvz.weight", "ssm_in.weight"}, spec_.key_heads,
                 {spec_.key_size, spec_.key_size, own_values, own_values});
    project_heads_ = {declare.matrix({apart, merged, by_key_head}, declare.hidden_size(),
                                     {.adaptable = takes_adapters()})};

    // They are few, and an error in one lasts as long as the state remembers.
    project_rates_ = {
        declare.matrix({{{{"linear_attn.in_proj_b.weight", "ssm_beta.weight"}, heads},
                         {{"linear_attn.in_proj_a.weight", "ssm_alpha.weight"}, heads}},
                        {{{"", "ssm_beta_alpha.weight"}, 2 * heads}},
                        unzipped({"linear_attn.in_proj_ba.weight", "ssm_ba.weight"},
                                 spec_.key_heads, {shared, shared})},
                       declare.hidden_size(),
                       {.precision = MatrixSpec::Precision::f32, .adaptable = takes_adapters()})};
  }

  void advance(Forward& forward, Rows* output) const {
    convolution_.run(forward, projected_, convolved_);
    forward.backend().run_delta_rule(forward.pass(), {.key_heads = spec_.key_heads,
                                                      .value_heads = spec_.value_heads,
                                                      .key_size = spec_.key_size,
                                                      .value_size = spec_.value_size,
                                                      .keys_in_turn = spec_.keys_in_turn,
                                                      .heads = forward[convolved_],
                                                      .rates = forward[rates_],
                                                      .decay = forward[decay_],
                                                      .bias = forward[bias_],
                                                      .state = forward[memory_],
                                                      .output = output,
                                                      .gates = forward[projected_],
                                                      .first_gate = channels_,
                                                      .norm = forward[norm_],
                                                      .norm_epsilon = forward.norm_epsilon()});
  }

  DeltaNetSpec spec_;
  int keys_;
  int values_;
  int channels_;
  CausalConvolution convolution_;
  Linear project_heads_;
  Linear project_rates_;
  VectorId decay_;
  VectorId bias_;
  VectorId norm_;
  OutputLinear output_;
  RowsId projected_;
  RowsId rates_;
  RowsId convolved_;
  StateId memory_;
  std::array<GuessLog, 2> logs_;
};

}  // namespace

BlockMaker delta_net(const DeltaNetSpec& spec) { return maker_of<DeltaNet>(spec); }

}  // namespace paceline
