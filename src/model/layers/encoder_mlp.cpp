#include "model/layers/encoder_mlp.h"

#include "model/forward.h"

namespace paceline {
namespace {

class EncoderMlp final : public Block {
 public:
  EncoderMlp(const EncoderMlpSpec& spec, Declarations& declare)
      : activation_(spec.activation),
        norms_(spec.norms, declare),
        up_(declare.linear({{spec.up, (spec.gated ? 2 : 1) * spec.size}}, declare.hidden_size(),
                           spec.bias, {.fusion = spec.gated ? Fusion::gated : Fusion::stacked})),
        down_(declare.output(spec.down, spec.size, spec.bias)) {
    declare.need(Feature::encoders);
  }

  void run(Forward& forward) const override {
    norms_.project_input(forward, up_, down_.input, activation_);
    norms_.project_output(forward, down_);
  }

 private:
  Gate activation_;
  BlockNorms norms_;
  Linear up_;
  OutputLinear down_;
};

}  // namespace

BlockMaker encoder_mlp(const EncoderMlpSpec& spec) { return maker_of<EncoderMlp>(spec); }

}  // namespace paceline
