#include "draft/opinions.h"

#include <algorithm>
#include <vector>

namespace paceline {
namespace {

/// About how often any plausible token is right. Another drafter's chance is evidence against this.
constexpr float kBaseRate = 0.4F;
constexpr float kLeastDoubt = 0.02F;

struct Contender {
  TokenId token;
  float others = 0;  ///< Its chance so far.
  float own = 0;     ///< Its chance by the network alone.
  int standing = 2;  ///< 0 if the network put it first, and 1 if lower.
};

}  // namespace

void Opinions::merge(GuessTree& tree, int parent, std::span<const Candidate> ranked,
                     float least_reach) {
  ranked = ranked.first(std::min<std::size_t>(ranked.size(), kRanks));
  report_new_guesses(tree, parent, ranked, least_reach);

  std::vector<Contender> contenders;
  for (const GuessTree::Node& node : tree.nodes()) {
    if (node.parent == parent) contenders.push_back({node.token, node.chance});
  }
  float own_doubt = 1;
  for (int rank = 0; rank < std::ssize(ranked); ++rank) {
    auto found = std::ranges::find(contenders, ranked[rank].token, &Contender::token);
    if (found == contenders.end()) found = contenders.insert(found, {ranked[rank].token});
    found->own = chance_alone(tree, parent, ranked[rank], rank);
    found->standing = std::min(rank, 1);
    own_doubt -= found->own;
  }
  own_doubt = std::max(own_doubt, kLeastDoubt);
  const float others_doubt = std::max(1 - tree.covered(parent), kLeastDoubt);

  // Only the network is right, or only the others, or both; and the rest is that neither is.
  const auto weight = [&](const Contender& one) {
    return one.own * others_doubt + one.others * own_doubt + one.own * one.others / kBaseRate;
  };
  float total = own_doubt * others_doubt;
  for (const Contender& contender : contenders) total += weight(contender);
  for (const Contender& contender : contenders) {
    const int faith = contender.others == 0 ? 0 : contender.others < 0.5F ? 1 : 2;
    tree.revise(parent, contender.token, weight(contender) / total,
                merged_[faith][contender.standing]);
  }
}

void Opinions::report_new_guesses(GuessTree& tree, int parent, std::span<const Candidate> ranked,
                                  float least_reach) {
  const float open = 1 - tree.covered(parent, least_reach);
  auto next = ranked.begin();
  const auto next_new = [&] {
    next = std::find_if(next, ranked.end(), [&](const Candidate& candidate) {
      const float chance = tree.chance(parent, candidate.token);
      return chance == 0 || tree.reach(parent) * chance < least_reach;
    });
    return next == ranked.end() ? GuessTree::kNoGuess : next++->token;
  };
  tree.report(parent, next_new(), open * kUsualChance, first_);
  tree.report(parent, next_new(), open * kUsualSecondChance, second_);
}

float Opinions::chance_alone(GuessTree& tree, int parent, const Candidate& candidate, int rank) {
  const auto [token, probability] = candidate;
  const int kind =
      std::clamp(static_cast<int>(probability * kProbabilityClasses), 0, kProbabilityClasses - 1);
  // Even a token that the network thinks unlikely is often right when it comes first.
  const float score = rank == 0 ? 0.2F + 0.8F * probability : probability;
  tree.report(parent, token, score, alone_[rank][kind]);
  return alone_[rank][kind].chance(score);
}

}  // namespace paceline
