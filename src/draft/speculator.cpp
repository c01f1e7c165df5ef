#include "draft/speculator.h"

#include "draft/budget.h"
#include "draft/draft_model.h"
#include "draft/forced.h"
#include "draft/lookup.h"

namespace paceline {
namespace {

class BudgetedSpeculator final : public Speculator {
 public:
  BudgetedSpeculator(std::vector<std::unique_ptr<Drafter>> drafters, const CostModel& costs)
      : drafters_(std::move(drafters)), budget_(costs) {}

  void propose(std::span<const SequenceView> sequences, const StepOutlook& outlook) override {
    budget_.open(sequences, outlook);
    for (const auto& drafter : drafters_) drafter->propose(budget_);
    chosen_.resize(std::max(chosen_.size(), sequences.size()));
    budget_.close(chosen_);
  }

  std::span<const DraftNode> tree(int index) const override { return chosen_[index]; }

  void observe(int index, std::span<const TokenId> gained) override {
    budget_.tree(index).learn(gained);
  }

  void release(const SequenceView& sequence) override {
    for (const auto& drafter : drafters_) drafter->release(sequence);
  }

 private:
  std::vector<std::unique_ptr<Drafter>> drafters_;
  Budget budget_;
  std::vector<std::vector<DraftNode>> chosen_;
};

}  // namespace

std::unique_ptr<Speculator> make_speculator(DrafterSet set, int vocabulary, const CostModel& costs,
                                            Clock clock) {
  // The cheapest comes first, so that the others run only where they would add to it.
  std::vector<std::unique_ptr<Drafter>> drafters;
  drafters.push_back(make_forced_drafter());
  if (set.lookup) drafters.push_back(make_lookup_drafter());
  for (auto& model : set.models)
    drafters.push_back(make_model_drafter(std::move(model), vocabulary, clock));
  return std::make_unique<BudgetedSpeculator>(std::move(drafters), costs);
}

}  // namespace paceline
