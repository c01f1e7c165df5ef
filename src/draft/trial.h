#pragma once

#include <limits>
#include <vector>

#include "draft/drafter.h"
#include "draft/guess_tree.h"

namespace paceline {

/// Finds out, for little time, whether a network can guess this model's tokens at all.
class Trial {
 public:
  /// What the network knows a glimpse by.
  static constexpr SequenceId kGlimpseId = std::numeric_limits<SequenceId>::max();
  static constexpr int kLongestGlimpse = 2 * kBlockTokens;

  /// Until then, it is not worth catching up on a long prompt.
  bool is_passed();
  /// Whether it has begun well enough to go on for a few passes, whatever they cost.
  bool is_hopeful() const;
  /// True once, if its first choices have gone on being nearly all wrong.
  bool has_just_failed();
  /// Takes note of a first choice. This must live until the tree has learned.
  void witness(GuessTree& tree, int parent, TokenId token);
  const Calibration& record() const { return record_; }

  bool is_glimpsing(SequenceId sequence) const { return !tokens_.empty() && glimpsed_ == sequence; }
  /// Starts a glimpse: a sequence's last few blocks, as if they were all of it.
  void glimpse_at(const SequenceView& sequence);
  /// The glimpse of that sequence as it is now, until the next call.
  const SequenceView& glimpse_of(const SequenceView& sequence);
  void end_glimpse() { tokens_.clear(); }

 private:
  Calibration record_;
  bool passed_ = false;
  bool failed_ = false;

  SequenceId glimpsed_ = 0;
  int skipped_ = 0;
  std::vector<TokenId> tokens_;
  SequenceView glimpse_;
};

}  // namespace paceline
