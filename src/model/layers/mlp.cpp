#include "model/layers/mlp.h"

#include "model/forward.h"

namespace paceline {
namespace {

class Mlp final : public Block {
 public:
  Mlp(const MlpSpec& spec, Declarations& declare) : gate_(spec.gate) {
    const Parts apart = {{{"mlp.gate_proj.weight", "ffn_gate.weight"}, spec.size},
                         {{"mlp.up_proj.weight", "ffn_up.weight"}, spec.size}};
    const Parts fused = {{{"mlp.gate_up_proj.weight", "ffn_up.weight"}, 2 * spec.size}};
    if (spec.gate == Gate::squared_relu) {
      declare.need(Feature::squared_relu);
      gate_up_ = declare.linear({apart[1]}, declare.hidden_size(), spec.bias, {.adaptable = true});
    } else {
      gate_up_ = declare.linear(spec.fused ? fused : apart, declare.hidden_size(), spec.bias,
                                {.fusion = Fusion::gated, .adaptable = true});
    }

    // The first and the last layers write the residual's few huge values, and take them away.
    const int layers = declare.layers();
    const bool sensitive = declare.layer() < layers / 8 || declare.layer() >= layers - layers / 12;
    using enum MatrixSpec::Precision;
    down_ = declare.output({"mlp.down_proj.weight", "ffn_down.weight"}, spec.size, spec.bias,
                           {.precision = sensitive ? at_least_q8 : usual, .adaptable = true});
  }

  void run(Forward& forward) const override {
    forward.project_input(gate_up_, down_.input, gate_);
    forward.project_output(down_);
  }

 private:
  Gate gate_;
  Linear gate_up_;
  OutputLinear down_;
};

}  // namespace

BlockMaker mlp(const MlpSpec& spec) { return maker_of<Mlp>(spec); }

}  // namespace paceline
