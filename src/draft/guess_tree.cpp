#include "draft/guess_tree.h"

#include <algorithm>

namespace paceline {

void GuessTree::clear() {
  nodes_.clear();
  votes_.clear();
}

int GuessTree::child(int parent, TokenId token) const {
  const auto found = std::ranges::find_if(
      nodes_, [&](const Node& node) { return node.parent == parent && node.token == token; });
  return static_cast<int>(found - nodes_.begin());
}

std::optional<int> GuessTree::likeliest_child(int parent) const {
  std::optional<int> best;
  for (int node = parent + 1; node < std::ssize(nodes_); ++node) {
    if (nodes_[node].parent == parent && (!best || nodes_[node].chance > nodes_[*best].chance))
      best = node;
  }
  return best;
}

float GuessTree::chance(int parent, TokenId token) const {
  const int index = child(parent, token);
  return index < std::ssize(nodes_) ? nodes_[index].chance : 0;
}

float GuessTree::covered(int parent, float least_reach) const {
  float sum = 0;
  for (const Node& node : nodes_)
    sum += node.parent == parent && node.reach >= least_reach ? node.chance : 0;
  return std::min(sum, 1.0F);
}

int GuessTree::add(int parent, TokenId token, float score, Calibration& calibration) {
  report(parent, token, score, calibration);
  return set_chance(parent, token, std::max(chance(parent, token), calibration.chance(score)));
}

int GuessTree::revise(int parent, TokenId token, float score, Calibration& calibration) {
  report(parent, token, score, calibration);
  return set_chance(parent, token, calibration.chance(score));
}

int GuessTree::set_chance(int parent, TokenId token, float chance) {
  const int index = child(parent, token);
  if (index == std::ssize(nodes_)) nodes_.push_back({token, parent, depth(parent) + 1, 0, 0});
  if (parent != kRoot) nodes_[parent].is_leaf = false;
  nodes_[index].chance = chance;
  for (Node& node : std::span(nodes_).subspan(index)) node.reach = reach(node.parent) * node.chance;
  return index;
}

void GuessTree::report(int parent, TokenId token, float score, Calibration& calibration) {
  votes_.push_back({parent, token, score, &calibration});
}

void GuessTree::learn(std::span<const TokenId> gained) const {
  int parent = kRoot;
  for (const TokenId token : gained) {
    for (const Vote& vote : votes_) {
      if (vote.parent == parent) vote.calibration->record(vote.score, vote.token == token);
    }
    parent = child(parent, token);
    if (parent == std::ssize(nodes_)) return;
  }
}

}  // namespace paceline
