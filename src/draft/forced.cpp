#include "draft/forced.h"

#include <algorithm>

#include "draft/budget.h"
#include "draft/tenant_memory.h"

namespace paceline {
namespace {

/// The text is certain, but not how the model splits it. Least so at its end, where a token may
/// run on into what the model is free to choose.
constexpr float kInnerChance = 0.95F;
constexpr float kLastChance = 0.75F;

struct SplitHabits {
  Calibration inner;
  Calibration last;
};

class Forced final : public Drafter {
 public:
  void propose(Budget& budget) override {
    in_use_.clear();
    for (int index = 0; index < std::ssize(budget.sequences()); ++index) {
      const SequenceView& sequence = budget.sequences()[index];
      const int forced = static_cast<int>(sequence.forced.size());
      const int depth = std::min({forced, sequence.max_depth, budget.most_nodes(index)});
      if (depth == 0) continue;
      SplitHabits& habits = *in_use_.emplace_back(tenants_.of(sequence.tenant));
      int node = GuessTree::kRoot;
      for (int i = 0; i < depth; ++i) {
        const bool last = i + 1 == forced;
        node = budget.tree(index).add(node, sequence.forced[i], last ? kLastChance : kInnerChance,
                                      last ? habits.last : habits.inner);
      }
    }
  }

  void release(const SequenceView& /*sequence*/) override {}

 private:
  TenantMemory<SplitHabits> tenants_;
  std::vector<std::shared_ptr<SplitHabits>> in_use_;  ///< The trees point into them for a step.
};

}  // namespace

std::unique_ptr<Drafter> make_forced_drafter() { return std::make_unique<Forced>(); }

}  // namespace paceline
