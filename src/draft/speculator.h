#pragma once

#include <span>
#include <vector>

#include "draft/budget.h"

namespace paceline {

/// The step's one door to speculation: it runs the drafters, keeps the guesses that are worth a
/// row, and tells the drafters how they did. If one throws, requests go on without any.
class Speculator {
 public:
  /// The drafters and the costs must outlive it.
  Speculator(std::span<const std::unique_ptr<Drafter>> drafters, const CostModel& costs,
             DraftLog log);

  bool is_on() const { return !drafters_.empty(); }

  /// Chooses a tree, often an empty one, for each sequence whose last known token is in this step.
  /// The views must last until the step ends.
  void propose(std::span<const SequenceView> sequences, const StepOutlook& outlook);
  /// The tree of the last proposal's `index`-th sequence.
  std::span<const DraftNode> tree(int index) const { return chosen_[index]; }

  /// Adds the draws that the drafters would learn from, for a tree whose logits start there.
  void ask(int index, int root_logit_row, std::vector<Draw>& draws);
  /// Takes the answers to all of `draws`, before any sequence has gained a token.
  void hear(std::span<const Pick> picks);
  /// Tells what a sequence gained in the step: the accepted guesses, then the token after them.
  void observe(int index, std::span<const TokenId> gained);
  /// The sequence has ended; `sequence.tokens` is all that it made.
  void release(const SequenceView& sequence);

 private:
  struct Question {
    std::size_t pick;
    int index;
    TokenId previous;
    TokenId last;
  };

  template <class Call>
  void for_each_drafter(const Call& call);

  std::span<const std::unique_ptr<Drafter>> drafters_;
  DraftLog log_;
  Budget budget_;
  std::vector<std::vector<DraftNode>> chosen_;
  std::vector<Question> questions_;
};

}  // namespace paceline
