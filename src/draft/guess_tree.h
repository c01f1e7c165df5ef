#pragma once

#include <span>
#include <vector>

#include "draft/calibration.h"
#include "paceline/types.h"

namespace paceline {

/// Every drafter's guesses for one sequence, with shared prefixes merged.
class GuessTree {
 public:
  static constexpr int kRoot = -1;

  struct Node {
    TokenId token;
    int parent;
    int depth;     ///< 1 for a child of the root.
    float chance;  ///< Of being right if its parent is.
    float reach;   ///< Of being accepted: the tokens that a row for it would earn.
  };

  void clear();

  /// Returns the node, which another drafter may have added before. `score` estimates the chance,
  /// and `calibration` must live until `learn`.
  int add(int parent, TokenId token, float score, Calibration& calibration);
  /// Has `calibration` learn from a node too, without changing its chance.
  void report(int node, float score, Calibration& calibration);

  /// Tells each guess's calibration whether it was right, as far as the true tokens show. So a
  /// drafter is judged even in a step where none of its guesses got a row.
  void learn(std::span<const TokenId> gained) const;

  /// Of a child of `parent`, or 0 if it has no such child.
  float chance(int parent, TokenId token) const;
  /// The chance that one of a node's children is right if it is.
  float covered(int parent) const;

  std::span<const Node> nodes() const { return nodes_; }
  float reach(int node) const { return node == kRoot ? 1 : nodes_[node].reach; }
  int depth(int node) const { return node == kRoot ? 0 : nodes_[node].depth; }

 private:
  struct Vote {
    int node;
    float score;
    Calibration* calibration;
  };

  /// Or the number of nodes, if there is none.
  int child(int parent, TokenId token) const;

  std::vector<Node> nodes_;
  std::vector<Vote> votes_;
};

}  // namespace paceline
