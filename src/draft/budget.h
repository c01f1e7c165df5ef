#pragma once

#include <span>
#include <vector>

#include "draft/cost_model.h"
#include "draft/drafter.h"
#include "draft/guess_tree.h"

namespace paceline {

/// The step that guesses would join.
struct StepOutlook {
  PassSize planned;    ///< The pass without any guess.
  int spare_rows = 0;  ///< Each guess takes a row and a logit row.
  bool prompts_waiting = false;
};

/// Decides, for one step, which guesses are worth a row.
///
/// A guess earns its reach in tokens, and costs the time that its row adds. Time is worth the
/// tokens a second that these sequences would make at best in a step of their own. So guesses are
/// taken in order of reach, across all sequences, up to the count at which they earn the most over
/// their cost.
class Budget {
 public:
  explicit Budget(const CostModel& costs) : costs_(costs) {}

  /// Starts a step, with an empty tree for each sequence.
  void open(std::span<const SequenceView> sequences, const StepOutlook& outlook);

  std::span<const SequenceView> sequences() const { return sequences_; }
  GuessTree& tree(int sequence) { return trees_[sequence]; }

  /// The most nodes that a sequence could be given.
  int most_nodes(int sequence) const;
  /// A guess with less reach would not be given a row.
  float least_reach(int sequence) const {
    return sequences_[sequence].fixed_nodes ? 0 : least_reach_;
  }
  /// Whether a child of the node, with that chance, could be given a row.
  bool has_room_below(int sequence, int node, float chance = 1) const;
  /// How long a step of these sequences takes, without prompts or guesses.
  double plain_seconds() const { return plain_seconds_; }

  /// Has the target list its likeliest tokens for each row of this step.
  void ask_for_rankings() { wants_rankings_ = true; }
  bool wants_rankings() const { return wants_rankings_; }

  /// Counts time that a drafter has spent on this step.
  void spend(double seconds) { spent_ += seconds; }
  double spent() const { return spent_; }
  /// The best rate to be had from the trees, if there were also guesses of `more_reach` that took
  /// `more_seconds` to make.
  double tokens_per_second(std::span<const float> more_reach = {}, double more_seconds = 0);

  /// Writes each sequence's chosen nodes.
  void close(std::span<std::vector<DraftNode>> chosen);

 private:
  struct Offer {
    float reach;
    int sequence;
    int node;
  };

  /// A pass without guesses, and what each count of them would add, as far as that was asked.
  struct Pass {
    PassSize size;
    std::vector<double> extra_seconds;
  };

  /// Of `guesses` more rows, at the sequences' mean context.
  double extra_seconds(Pass& pass, int guesses);
  void rank_offers();
  int count_worthy_offers(double tokens_per_second);

  const CostModel& costs_;
  std::span<const SequenceView> sequences_;
  StepOutlook outlook_;
  Pass planned_;
  Pass decoding_;  ///< Of these sequences alone, without prompts.
  double plain_seconds_ = 0;
  float least_reach_ = 0;
  double spent_ = 0;
  bool wants_rankings_ = false;
  double need_of_rest_ = 0;
  bool rests_ = false;  ///< Whether this step is left plain, to be timed so.
  std::vector<GuessTree> trees_;
  std::vector<Offer> offers_;
  std::vector<int> counts_;
  std::vector<float> reaches_;
  std::vector<std::vector<int>> places_;  ///< For each node, its index among the chosen.
};

}  // namespace paceline
