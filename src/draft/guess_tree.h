#pragma once

#include <optional>
#include <span>
#include <vector>

#include "draft/calibration.h"
#include "paceline/types.h"

namespace paceline {

/// Every drafter's guesses for one sequence, with shared prefixes merged.
class GuessTree {
 public:
  static constexpr int kRoot = -1;
  /// Reported where a drafter had nothing to offer. It is never right.
  static constexpr TokenId kNoGuess = -1;

  struct Node {
    TokenId token;
    int parent;
    int depth;     ///< 1 for a child of the root.
    float chance;  ///< Of being right if its parent is.
    float reach;   ///< Of being accepted: the tokens that a row for it would earn.
    bool is_leaf = true;
  };

  void clear();

  /// Returns the node, which another drafter may have added before. `score` estimates the chance,
  /// and `calibration` must live until `learn`.
  int add(int parent, TokenId token, float score, Calibration& calibration);
  /// The same, for a score that already allows for the node's chance so far, and so replaces it.
  int revise(int parent, TokenId token, float score, Calibration& calibration);
  /// Has `calibration` learn from a guess, without changing the tree.
  void report(int parent, TokenId token, float score, Calibration& calibration);

  /// Tells each guess's calibration whether it was right, as far as the true tokens show. So a
  /// drafter is judged even in a step where none of its guesses got a row.
  void learn(std::span<const TokenId> gained) const;

  /// Of a child of `parent`, or 0 if it has no such child.
  float chance(int parent, TokenId token) const;
  /// The chance that one of a node's children is right if it is, of those with `least_reach`.
  float covered(int parent, float least_reach = 0) const;
  std::optional<int> likeliest_child(int parent) const;

  std::span<const Node> nodes() const { return nodes_; }
  float reach(int node) const { return node == kRoot ? 1 : nodes_[node].reach; }
  int depth(int node) const { return node == kRoot ? 0 : nodes_[node].depth; }

 private:
  struct Vote {
    int parent;
    TokenId token;
    float score;
    Calibration* calibration;
  };

  /// Or the number of nodes, if there is none.
  int child(int parent, TokenId token) const;
  int set_chance(int parent, TokenId token, float chance);

  std::vector<Node> nodes_;
  std::vector<Vote> votes_;
};

}  // namespace paceline
