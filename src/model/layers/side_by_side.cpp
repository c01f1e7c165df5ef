#include "model/layers/side_by_side.h"

#include "model/forward.h"

namespace paceline {
namespace {

class SideBySide final : public Block {
 public:
  SideBySide(const std::vector<SublayerPlan>& plans, Declarations& declare)
      : sum_(declare.rows({"sum", declare.hidden_size()})) {
    for (const SublayerPlan& plan : plans) sublayers_.push_back(declare.sublayer(plan));
  }

  void run(Forward& forward) const override {
    for (const Sublayer& sublayer : sublayers_) {
      forward.run_within(sublayer, sum_, /*accumulate=*/&sublayer != &sublayers_.front());
    }
    forward.backend().scale(forward.pass(), {.input = forward[sum_],
                                             .output = forward.output(),
                                             .accumulate = forward.adds_to_output(),
                                             .rows = forward.row_count()});
  }

 private:
  RowsId sum_;
  std::vector<Sublayer> sublayers_;
};

}  // namespace

BlockMaker side_by_side(const std::vector<SublayerPlan>& plans) {
  return maker_of<SideBySide>(plans);
}

}  // namespace paceline
