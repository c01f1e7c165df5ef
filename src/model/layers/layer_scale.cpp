#include "model/layers/layer_scale.h"

#include "model/forward.h"

namespace paceline {
namespace {

class LayerScale final : public Block {
 public:
  LayerScale(const TensorName& name, Declarations& declare) : factor_(declare.vector(name, {1})) {
    declare.need(Feature::learned_scales);
  }

  void run(Forward& forward) const override {
    forward.backend().scale(forward.pass(), {.input = forward.input(),
                                             .output = forward.output(),
                                             .rows = forward.row_count(),
                                             .learned_factor = forward[factor_]});
  }

 private:
  VectorId factor_;
};

}  // namespace

BlockMaker layer_scale(const TensorName& name) { return maker_of<LayerScale>(name); }

}  // namespace paceline
