#include "model/layers/experts.h"

#include <cmath>

#include "model/forward.h"

namespace paceline {
namespace {

constexpr const char* kGateUpStack = "mlp.experts.gate_up_proj";
constexpr const char* kDownStack = "mlp.experts.down_proj";

class Experts final : public Block {
 public:
  Experts(const ExpertsSpec& spec, Declarations& declare) : spec_(spec) {
    const int hidden = declare.hidden_size();
    declare.need(Feature::experts);
    Parts scorers = {{{"mlp.gate.weight", "ffn_gate_inp.weight"}, spec.count}};
    if (!is_gated()) declare.need(Feature::squared_relu);
    if (spec.shared_gate) {
      declare.need(Feature::gating);
      scorers.push_back({{"mlp.shared_expert_gate.weight", "ffn_gate_inp_shexp.weight"}, 1});
    }
    if (spec.shared_size > 0) declare_shared(declare, spec.shared_size);
    // A router is tiny, and a small error in it swaps one whole expert for another.
    router_ = declare.linear(scorers, hidden, spec.biased,
                             {.precision = MatrixSpec::Precision::f32, .adaptable = true});
    router_norm_ = declare.vector(spec.router_norm, {hidden}, [hidden](std::vector<float>& norm) {
      for (float& weight : norm) weight /= std::sqrt(static_cast<float>(hidden));
    });
    expert_scales_ = declare.vector(spec.expert_scales, {spec.count});
    choice_bias_ = declare.vector(spec.choice_bias, {spec.count});
    declare_banks(spec, declare);
    if (spec.biased) declare_biases(spec, declare);

    scores_ = declare.rows({"scores", spec.count + static_cast<int>(scorers.size()) - 1});
    routes_ = declare.rows({"routes", 2 * spec_.chosen});
    routed_ = declare.rows({"routed", hidden, spec_.chosen});
    gated_ = declare.rows({"gated", spec.size, spec_.chosen});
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
    if (shared_gate_up_.weights)
      forward.project_input(shared_gate_up_, shared_down_.input, spec_.gate);
    forward.backend().route(forward.pass(), {.scores = forward[scores_],
                                             .experts = spec_.count,
                                             .chosen = spec_.chosen,
                                             .normalised = spec_.normalised,
                                             .routes = forward[routes_],
                                             .rows = forward.row_count(),
                                             .expert_scales = forward[expert_scales_],
                                             .sigmoid = spec_.sigmoid,
                                             .choice_bias = forward[choice_bias_],
                                             .scale = spec_.scale});
    forward.backend().mix_experts(forward.pass(), {.input = forward.input(),
                                                   .norm = forward.input_norm(),
                                                   .norm_epsilon = forward.norm_epsilon(),
                                                   .routes = forward[routes_],
                                                   .gate_up = &forward[gate_up_],
                                                   .down = &forward[down_],
                                                   .gate = spec_.gate,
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
  bool is_gated() const { return spec_.gate != Gate::squared_relu; }
  Fusion fusion() const { return is_gated() ? Fusion::gated : Fusion::stacked; }

  void declare_banks(const ExpertsSpec& spec, Declarations& declare) {
    const int hidden = declare.hidden_size();
    const Parts apart = {{{"mlp.experts.{}.gate_proj.weight", "ffn_gate_exps.weight"}, spec.size},
                         {{"mlp.experts.{}.up_proj.weight", "ffn_up_exps.weight"}, spec.size}};
    const Part fused = {{kGateUpStack, "ffn_gate_up_exps.weight"}, 2 * spec.size};
    const Part each = {{"mlp.experts.{}.down_proj.weight", ""}, hidden};
    const Part stacked = {{kDownStack, "ffn_down_exps.weight"}, hidden};
    const auto layouts = [&](const Parts& usual, const Part& stack) -> std::vector<Parts> {
      if (!spec.biased || declare.is_gguf()) return {usual, {stack}};
      return {{{.name = stack.name, .outputs = stack.outputs, .form = StackForm::mxfp4_apart}},
              {{.name = stack.name, .outputs = stack.outputs, .form = StackForm::transposed}}};
    };
    const Part ups = {{"mlp.experts.up_proj", ""}, spec.size};
    gate_up_ = declare.matrix(is_gated() ? layouts(apart, fused) : layouts({apart[1]}, ups), hidden,
                              {.fusion = fusion(), .bank = spec_.count, .chosen = spec_.chosen});
    down_ = declare.matrix(layouts({each}, stacked), spec.size,
                           {.bank = spec_.count, .chosen = spec_.chosen});
  }

  void declare_biases(const ExpertsSpec& spec, Declarations& declare) {
    down_bias_ = declare.vector({std::string(kDownStack) + "_bias", "ffn_down_exps.bias"},
                                {spec_.count, declare.hidden_size()});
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
                                                        {spec_.count, spec.size}, regroup)
                                      : declare.vectors({std::string(kGateUpStack) + "_bias"},
                                                        {spec_.count, 2 * spec.size}, regroup);
  }

  void declare_shared(Declarations& declare, int size) {
    const Parts apart = {{{"mlp.shared_expert.gate_proj.weight", "ffn_gate_shexp.weight"}, size},
                         {{"mlp.shared_expert.up_proj.weight", "ffn_up_shexp.weight"}, size}};
    const Parts fused = {{{"mlp.shared_expert.gate_up_proj.weight", ""}, 2 * size}};
    shared_gate_up_ = {
        declare.matrix(is_gated() ? std::vector{apart, fused} : std::vector<Parts>{{apart[1]}},
                       declare.hidden_size(), {.fusion = fusion(), .adaptable = true})};
    shared_down_ = declare.output({"mlp.shared_expert.down_proj.weight", "ffn_down_shexp.weight"},
                                  size, false, {.adaptable = true});
  }

  void add_shared(Forward& forward) const {
    Rows* const gated = forward[shared_down_.input];
    if (spec_.shared_gate) {
      forward.backend().gate(forward.pass(), {.values = gated,
                                              .gates = forward[scores_],
                                              .first_gate = spec_.count,
                                              .shared_by = spec_.shared_size,
                                              .rows = forward.row_count()});
    }
    forward.backend().project(forward.pass(),
                              {.input = gated,
                               .weights = forward[shared_down_.linear.weights].front().get(),
                               .output = forward.output(),
                               .accumulate = true,
                               .rows = forward.row_count(),
                               .low_ranks = forward.low_ranks(shared_down_.linear.weights)});
  }

  ExpertsSpec spec_;
  Linear router_;
  VectorId router_norm_;
  VectorId expert_scales_;
  VectorId choice_bias_;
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
