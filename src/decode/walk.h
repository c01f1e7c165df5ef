#pragma once

#include <exception>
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
///
/// A sequence without guesses may instead run ahead, feeding each pick to another pass unread.
///
/// The functions here add their questions to `draws`, whose indices are the numbers of the picks.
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
  /// Returns the index by which the other functions know the sequence.
  int add(const Tree& tree, std::vector<Draw>& draws);

  /// What stands for the sequence's newest pick in a batch.
  TokenId unread_token(int index) const { return token_of_pick(walkers_[index].pick); }
  /// Asks for the token after that one, which a later pass has put the logits of in `logit_row`.
  void run_ahead(int index, int logit_row, std::vector<Draw>& draws);

  /// Takes the answers to `draws`, and replaces those with the next. None is left at the end.
  /// A sequence that throws stops walking, and the others go on.
  void advance(const Batch& batch, std::span<const Pick> picks, std::vector<Draw>& draws);

  /// What the sequence threw, if anything.
  const std::exception_ptr& failure(int index) const { return walkers_[index].failure; }
  /// The row of the deepest accepted guess, or else the root's.
  int last_row(int index) const { return walkers_[index].row; }

 private:
  struct Walker {
    Tree tree;
    int row;
    int pick = 0;
    int ahead = 0;
    std::exception_ptr failure;
  };
  struct Question {
    int walker;
    int pick;
  };

  void take(int index, const Pick& pick, const Batch& batch, std::vector<Draw>& draws);
  void ask(int index, int logit_row, std::vector<Draw>& draws);

  std::vector<Walker> walkers_;
  std::vector<Question> asking_;
  std::vector<Question> answered_;
};

}  // namespace paceline
