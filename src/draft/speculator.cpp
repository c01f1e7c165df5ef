#include "draft/speculator.h"

#include "draft/budget.h"
#include "draft/forced.h"
#include "draft/lookup.h"
#include "draft/neural.h"

namespace paceline {
namespace {

constexpr int kOverheardRanks = 6;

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

  int wanted_ranks() const override { return budget_.wants_rankings() ? kOverheardRanks : 0; }

  void overhear(int index, int node, std::span<const RankedToken> best) override {
    const SequenceView& sequence = budget_.sequences()[index];
    const std::span<const DraftNode> nodes = chosen_[index];
    const auto token_at = [&](int at) { return at < 0 ? sequence.tokens.back() : nodes[at].token; };
    if (node < 0 && sequence.tokens.size() < 2) return;
    const TokenId previous = node < 0 ? sequence.tokens.rbegin()[1] : token_at(nodes[node].parent);
    for (const auto& drafter : drafters_)
      drafter->overhear(sequence, previous, token_at(node), best);
  }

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
                                            const Clock& clock) {
  // The cheapest comes first, so that the others run only where they would add to it.
  std::vector<std::unique_ptr<Drafter>> drafters;
  drafters.push_back(make_forced_drafter());
  if (set.lookup) drafters.push_back(make_lookup_drafter());
  for (auto& network : set.networks)
    drafters.push_back(make_neural_drafter(std::move(network), vocabulary, clock));
  return std::make_unique<BudgetedSpeculator>(std::move(drafters), costs);
}

}  // namespace paceline
