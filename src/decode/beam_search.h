#pragma once

#include <optional>
#include <span>
#include <vector>

#include "decode/sequence.h"

namespace paceline {

/// A sequence that beam search may return.
struct Hypothesis {
  Sequence sequence;
  double score = 0;  ///< With the length penalty.
};

/// Beam search with groups, as transformers 4.55 does it. Each beam is asked and heard on its own,
/// in any order and any step; once all are heard, `select` replaces them with their best children.
/// Ties go to the earlier beam, then to the lower token.
class BeamSearch {
 public:
  struct Beam {
    Sequence sequence;
    float score = 0;  ///< Its edited logprobs, summed.
    int group = 0;
    int parent = 0;  ///< Among the beams before the last `select`.
    bool heard = false;
    std::vector<RankedToken> children;  ///< Its best next tokens, once heard.
    std::vector<RankedToken> top;       ///< The same before any edit, for logprobs.
    std::optional<Sequence> spare;  ///< Its parent's sequence, which its first child takes over.
  };

  BeamSearch(const Rules& rules, Sequence prompt);

  /// At first just the prompt, and none once the search is over.
  std::span<const Beam> beams() const { return beams_; }

  void ask(int beam, int logit_row, std::vector<Draw>& draws);
  /// Takes the answers to the draws that `ask` added. None of them has failed.
  void hear(int beam, std::span<const Pick> picks);
  bool all_heard() const;
  void select();

  /// The best `n` hypotheses, best first. Beams that are still open count as they are.
  std::vector<Hypothesis> best() const;

 private:
  struct Candidate {
    float score;
    int beam;
    RankedToken child;
  };

  int group_size() const { return rules_->params.num_beams / rules_->params.num_beam_groups; }
  double normalised(float score, int length) const;
  float diverse_score(const Beam& beam, const RankedToken& child) const;
  void rank_candidates(int group);
  void select_group(int group);
  Sequence copy_of(Beam& parent, int group);
  void hand_down_sequences();
  bool is_done(int group, float best_score) const;
  void keep(int group, Sequence sequence, float score);

  const Rules* rules_;
  int length_ = 0;  ///< Of the beams' output.
  std::vector<Beam> beams_;
  std::vector<std::vector<Hypothesis>> finished_;  ///< By group, best first.

  /// By group, the sequences that have dropped out. New ones are made from them.
  std::vector<std::vector<Sequence>> spares_;

  // Used within `select`.
  std::vector<Beam> next_;
  std::vector<Candidate> candidates_;
  std::vector<TokenId> taken_;  ///< By the earlier groups, at this position.
};

}  // namespace paceline
