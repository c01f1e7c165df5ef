#include "draft/speculator.h"

#include <fmt/core.h>

#include <exception>
#include <utility>

namespace paceline {
namespace {

constexpr int kOverheardRanks = 6;

}  // namespace

Speculator::Speculator(std::span<const std::unique_ptr<Drafter>> drafters, const CostModel& costs,
                       DraftLog log)
    : drafters_(drafters), log_(std::move(log)), budget_(costs) {}

template <class Call>
void Speculator::for_each_drafter(const Call& call) {
  try {
    for (const auto& drafter : drafters_) call(*drafter);
  } catch (const std::exception& error) {
    drafters_ = {};
    if (log_) log_(fmt::format("drafting has stopped: {}", error.what()));
  }
}

void Speculator::propose(std::span<const SequenceView> sequences, const StepOutlook& outlook) {
  questions_.clear();
  if (sequences.empty()) return;
  budget_.open(sequences, outlook);
  for_each_drafter([&](Drafter& drafter) { drafter.propose(budget_); });
  if (!is_on()) budget_.open(sequences, outlook);  // Its trees may be half made.
  chosen_.resize(std::max(chosen_.size(), sequences.size()));
  budget_.close(chosen_);
}

void Speculator::ask(int index, int root_logit_row, std::vector<Draw>& draws) {
  if (!budget_.wants_rankings()) return;
  const std::span<const TokenId> tokens = budget_.sequences()[index].tokens;
  const std::span<const DraftNode> nodes = chosen_[index];
  const auto token_at = [&](int node) { return node < 0 ? tokens.back() : nodes[node].token; };
  for (int node = tokens.size() < 2 ? 0 : -1; node < std::ssize(nodes); ++node) {
    const TokenId previous = node < 0 ? tokens.rbegin()[1] : token_at(nodes[node].parent);
    draws.push_back({.logit_row = root_logit_row + 1 + node,
                     .want_logprobs = true,
                     .top_count = kOverheardRanks});
    questions_.push_back({draws.size() - 1, index, previous, token_at(node)});
  }
}

void Speculator::hear(std::span<const Pick> picks) {
  for_each_drafter([&](Drafter& drafter) {
    for (const auto& [pick, index, previous, last] : questions_) {
      drafter.overhear(budget_.sequences()[index], previous, last, picks[pick].top);
    }
  });
}

void Speculator::observe(int index, std::span<const TokenId> gained) {
  if (is_on()) budget_.tree(index).learn(gained);
}

void Speculator::release(const SequenceView& sequence) {
  for_each_drafter([&](Drafter& drafter) { drafter.release(sequence); });
}

}  // namespace paceline
