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

float GuessTree::chance(int parent, TokenId token) const {
  const int index = child(parent, token);
  return index < std::ssize(nodes_) ? nodes_[index].chance : 0;
}

float GuessTree::covered(int parent) const {
  float sum = 0;
  for (const Node& node : nodes_) sum += node.parent == parent ? node.chance : 0;
  return std::min(sum, 1.0F);
}

int GuessTree::add(int parent, TokenId token, float score, Calibration& calibration) {
  const int index = child(parent, token);
  if (index == std::ssize(nodes_)) nodes_.push_back({token, parent, depth(parent) + 1, 0, 0});
  report(index, score, calibration);

  nodes_[index].chance = std::max(nodes_[index].chance, calibration.chance(score));
  for (Node& node : std::span(nodes_).subspan(index)) node.reach = reach(node.parent) * node.chance;
  return index;
}

void GuessTree::report(int node, float score, Calibration& calibration) {
  votes_.push_back({node, score, &calibration});
}

void GuessTree::learn(std::span<const TokenId> gained) const {
  int parent = kRoot;
  for (const TokenId token : gained) {
    for (const Vote& vote : votes_) {
      const Node& node = nodes_[vote.node];
      if (node.parent == parent) vote.calibration->record(vote.score, node.token == token);
    }
    parent = child(parent, token);
    if (parent == std::ssize(nodes_)) return;
  }
}

}  // namespace paceline
