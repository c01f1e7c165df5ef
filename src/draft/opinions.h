#pragma once

#include <span>

#include "draft/candidates.h"
#include "draft/guess_tree.h"

namespace paceline {

/// Merges what a network thinks will follow a node with what other drafters have guessed there, and
/// learns what it adds to them.
///
/// The network has weighed every token, so its opinion lowers a guess that it passed over as well
/// as raising one that it shares. One that is never right changes nothing.
class Opinions {
 public:
  /// How many children a network gives a node.
  static constexpr int kRanks = 4;
  /// How often a first choice is taken to be right before the network has run.
  static constexpr float kUsualChance = 0.6F;

  /// `ranked` is best first. A guess with less than `least_reach` would not have had a row, so it
  /// is new if the network names it. This must live until the tree has learned.
  void merge(GuessTree& tree, int parent, std::span<const Candidate> ranked, float least_reach);

  /// How often its best new guess is right, of the times that the others' guesses are wrong.
  float first_chance() const { return first_.chance(kUsualChance); }
  float second_chance() const { return second_.chance(kUsualSecondChance); }

  /// Whether those rest on evidence.
  bool is_known() const { return first_.tries() >= kTriesToKnow; }

 private:
  static constexpr int kTriesToKnow = 24;
  static constexpr float kUsualSecondChance = 0.12F;
  static constexpr int kProbabilityClasses = 4;

  void report_new_guesses(GuessTree& tree, int parent, std::span<const Candidate> ranked,
                          float least_reach);
  float chance_alone(GuessTree& tree, int parent, const Candidate& candidate, int rank);

  Calibration first_;
  Calibration second_;
  Calibration alone_[kRanks][kProbabilityClasses];
  /// By whether the others had no, little or much faith in a guess; and by whether the network put
  /// it first, lower, or nowhere.
  Calibration merged_[3][3];
};

}  // namespace paceline
