#include "model/layers/experts.h"

#include <cmath>

#include "model/forward.h"

namespace paceline {
namespace {

class Experts final : public Block {
 public:
  Experts(const ExpertsSpec& spec, Declarations& declare)
      : count_(spec.count), chosen_(spec.chosen), normalised_(spec.normalised), gate_(spec.gate) {
    const int hidden = declare.hidden_size();
    declare.need(Feature::experts);
    Parts scorers = {{{spec.router_name, "ffn_gate_inp.weight"}, spec.count}};
    if (spec.shared_size > 0) {
      scorers.push_back({{"mlp.shared_expert_gate.weight", "ffn_gate_inp_shexp.weight"}, 1});
      declare_shared(declare, spec.shared_size);
    }
    // A router is tiny, and a small error in it swaps one whole expert for another.
    router_ = declare.linear(scorers, hidden, spec.biased,
                             {.precision = MatrixSpec::Precision::f32, .adaptable = true});
    router_norm_ = declare.vector(spec.router_norm, {hidden}, [hidden](std::vector<float>& norm) {
      for (float& weight : norm) weight /= std::sqrt(static_cast<float>(hidden));
    });
    expert_scales_ = declare.vector(spec.expert_scales, {spec.count});
    declare_banks(spec, declare);
    if (spec.biased) declare_biases(spec, declare);

    scores_ = declare.rows({"scores", spec.count + static_cast<int>(scorers.size()) - 1});
    routes_ = declare.rows({"routes", 2 * chosen_});
    routed_ = declare.rows({"routed", hidden, chosen_});
    gated_ = declare.rows({"gated", spec.size, chosen_});
  }

  void run(Forward& forward) const override {
    forward.backend().project(forward.pass(),
                              {.input = forward.input(),
                               .norm = router_norm_ ? forward[router_norm_] : forward.input_norm(),
                               .norm_epsilon = forward.norm_epsilon(),
                               .weights = forward[router_.weights].front().get(),
                               .output = forward[scores_],
                               .rows = forward.row_count(),
                               .bias = forward[router_.bias],
                               .low_ranks = forward.low_ranks(router_.weights)});
    // It reads the input before the others add to that.
    if (shared_gate_up_.weights) forward.project_input(shared_gate_up_, shared_down_.input, gate_);
    forward.backend().route(forward.pass(), {.scores = forward[scores_],
                                             .experts = count_,
                                             .chosen = chosen_,
                                             .normalised = normalised_,
                                             .routes = forward[routes_],
                                             .rows = forward.row_count(),
                                             .expert_scales = forward[expert_scales_]});
    forward.backend().mix_experts(forward.pass(), {.input = forward.input(),
                                                   .norm = forward.input_norm(),
                                                   .norm_epsilon = forward.norm_epsilon(),
                                                   .routes = forward[routes_],
                                                   .gate_up = &forward[gate_up_],
                                                   .down = &forward[down_],
                                                   .gate = gate_,
                                                   .routed = forward[routed_],
                                                   .gated = forward[gated_],
                                                   .output = forward.output(),
                                                   .accumulate = forward.adds_to_output(),
                                                   .rows = forward.row_count(),
                                                   .gate_up_bias = forward[gate_up_bias_],
                                                   .down_bias = forward[down_bias_]});
    if (shared_gate_up_.weights) add_shared(forward);
  }

 private:
  void declare_banks(const ExpertsSpec& spec, Declarations& declare) {
    const int hidden = declare.hidden_size();
    const Parts apart = {{{"mlp.experts.{}.gate_proj.weight", "ffn_gate_exps.weight"}, spec.size},
                         {{"mlp.experts.{}.up_proj.weight", "ffn_up_exps.weight"}, spec.size}};
    const Part fused = {{spec.gate_up_name, "ffn_gate_up_exps.weight"}, 2 * spec.size};
    const Part each = {{"mlp.experts.{}.down_proj.weight", ""}, hidden};
    const Part stacked = {{spec.down_name, "ffn_down_exps.weight"}, hidden};
    const auto layouts = [&](const Parts& usual, const Part& stack) -> std::vector<Parts> {
      if (!spec.biased || declare.is_gguf()) return {usual, {stack}};
      return {{{.name = stack.name, .outputs = stack.outputs, .form = StackForm::mxfp4_apart}},
              {{.name = stack.name, .outputs = stack.outputs, .form = StackForm::transposed}}};
    };
    gate_up_ = declare.matrix(layouts(apart, fused), hidden,
                              {.fusion = Fusion::gated, .bank = count_, .chosen = chosen_});
    down_ =
        declare.matrix(layouts({each}, stacked), spec.size, {.bank = count_, .chosen = chosen_});
  }

  void declare_biases(const ExpertsSpec& spec, Declarations& declare) {
    down_bias_ = declare.vector({spec.down_name + "_bias", "ffn_down_exps.bias"},
                                {count_, declare.hidden_size()});
    // An expert's run is its gate's biases, and then its up's. GGUF has a tensor for each of the
    // two, and transformers has them alternate.
    const auto regroup = [size = spec.size, apart = declare.is_gguf()](std::vector<float>& biases) {
      const std::vector<float> stored = biases;
      for (std::size_t i = 0; i < biases.size(); ++i) {
        const std::size_t place = i / (2 * size) * size + i % size;
        const std::size_t part = i / size % 2;
        biases[i] = stored[apart ? part * stored.size() / 2 + place : 2 * place + part];
      }
    };
    gate_up_bias_ = declare.is_gguf() ? declare.vectors({"ffn_gate_exps.bias", "ffn_up_exps.bias"},
                                                        {count_, spec.size}, regroup)
                                      : declare.vectors({spec.gate_up_name + "_bias"},
                                                        {count_, 2 * spec.size}, regroup);
  }

  void declare_shared(Declarations& declare, int size) {
    declare.need(Feature::gating);
    const Parts parts = {{{"mlp.shared_expert.gate_proj.weight", "ffn_gate_shexp.weight"}, size},
                         {{"mlp.shared_expert.up_proj.weight", "ffn_up_shexp.weight"}, size}};
    shared_gate_up_ = declare.linear(parts, declare.hidden_size(), false,
                                     {.fusion = Fusion::gated, .adaptable = true});
    shared_down_ = declare.output({"mlp.shared_expert.down_proj.weight", "ffn_down_shexp.weight"},
                                  size, false, {.adaptable = true});
  }

  void add_shared(Forward& forward) const {
    Rows* const gated = forward[shared_down_.input];
    forward.backend().gate(forward.pass(), {.values = gated,
                                            .gates = forward[scores_],
                                            .first_gate = count_,
                                            .one_a_row = true,
                                            .rows = forward.row_count()});
    forward.backend().project(forward.pass(),
                              {.input = gated,
                               .weights = forward[shared_down_.linear.weights].front().get(),
                               .output = forward.output(),
                               .accumulate = true,
                               .rows = forward.row_count(),
                               .low_ranks = forward.low_ranks(shared_down_.linear.weights)});
  }

  int count_;
  int chosen_;
  bool normalised_;
  Gate gate_;
  Linear router_;
  VectorId router_norm_;
  VectorId expert_scales_;
  MatrixId gate_up_;
  MatrixId down_;
  VectorId gate_up_bias_;
  VectorId down_bias_;
  Linear shared_gate_up_;
  OutputLinear shared_down_;
  RowsId scores_;
  RowsId routes_;
  RowsId routed_;
  RowsId gated_;
};

}  // namespace

BlockMaker experts(const ExpertsSpec& spec) { return maker_of<Experts>(spec); }

}  // namespace paceline
