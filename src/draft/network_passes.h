#pragma once

#include <memory>
#include <vector>

#include "draft/budget.h"
#include "draft/network.h"
#include "draft/opinions.h"
#include "draft/trial.h"

namespace paceline {

/// Grows a step's trees with a network: one pass for each depth, over all sequences at once, for as
/// long as another pass is expected to pay. It learns what the network's passes cost.
class NetworkPasses {
 public:
  struct Tip {
    int sequence;              ///< Among the budget's.
    const SequenceView* view;  ///< What the network is shown of it.
    Opinions* opinions;
    int node = GuessTree::kRoot;
    int backlog = 0;  ///< At a root, the tokens before the last that the network has yet to read.
  };

  /// Guesses are below `vocabulary`. `continuer` may be null. All must outlive it.
  NetworkPasses(Network& network, int vocabulary, const Clock& clock, Drafter* continuer,
                Trial& trial);

  /// The budget's best rate after a pass over `roots`, if they had no backlog.
  double foresee(Budget& budget, std::span<const Tip> roots);
  /// The first pass is run whatever it earns. Returns the time that backlogs took.
  double grow(Budget& budget, std::span<const Tip> roots);
  /// Returns the time that it took.
  double catch_up(const Tip& root, int rows);

  /// Of a first pass over the root alone, with its backlog.
  double pass_seconds(const Tip& root) const;
  double backlog_seconds(const Tip& root) const;
  /// What each further token of its sequence adds to a long backlog.
  double token_seconds(const Tip& root) const;

 private:
  void rehearse(int length, bool is_timed);
  bool is_promising(Budget& budget, const Tip& tip) const;
  void lay_chains(Budget& budget, std::span<const Tip> starts);
  void choose_tips(Budget& budget);
  bool is_free() const;
  PassSize pass_size(bool with_backlogs) const;
  double rate_after_pass(Budget& budget);
  bool keep_worthy_tips(Budget& budget);
  double run_pass(Budget& budget);
  void merge(Budget& budget, const Tip& tip, std::span<const RankedToken> best);

  Network& network_;
  Network::Limits limits_;
  int vocabulary_;
  const Clock& clock_;
  Drafter* continuer_;
  Trial& trial_;
  CostModel costs_;

  std::vector<Tip> tips_;      ///< Of the next pass.
  std::vector<Tip> expanded_;  ///< Those of the last pass that the network served.
  std::vector<Tip> children_;
  std::vector<Tip> starts_;
  std::vector<Network::Tip> asked_;
  std::vector<Candidate> candidates_;
  std::vector<float> reaches_;
};

}  // namespace paceline
