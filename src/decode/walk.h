#pragma once

#include <span>
#include <vector>

#include "base/batch.h"
#include "decode/sequence.h"

namespace paceline {

/// Walks many sequences down their trees of guesses, one depth at a time.
///
/// A sequence draws its next token at the root, just as it would with no tree. If a child guessed
/// that token, the child's logits are the ones that the next step would have computed, so the
/// sequence draws again there. That is the whole acceptance rule: it cannot change the output.
class Walk {
 public:
  /// Where a sequence is in the batch. Its guesses follow its root, in rows and in logit rows.
  struct Tree {
    Sequence* sequence = nullptr;
    int root_row = 0;
    int root_logit_row = 0;
    int guesses = 0;
  };

  void clear();
  /// Returns the index by which to ask where the sequence stopped.
  int add(const Tree& tree);

  /// One for each sequence that is still walking; none once the walk is over.
  std::span<const Draw> draws() const { return draws_; }
  /// Takes the answers to `draws`.
  void advance(const Batch& batch, std::span<const Pick> picks);

  /// The row of the deepest accepted guess, or else the root's.
  int last_row(int index) const { return walkers_[index].row; }

 private:
  struct Walker {
    Tree tree;
    int row;
  };

  void ask(int index);

  std::vector<Walker> walkers_;
  std::vector<Draw> draws_;
  std::vector<int> asking_;  ///< The walker behind each draw.
  std::vector<int> answered_;
};

}  // namespace paceline
