#pragma once

#include <functional>
#include <memory>
#include <span>

#include "draft/cost_model.h"
#include "draft/drafter.h"
#include "draft/network.h"

namespace paceline {

/// Seconds on a monotonic clock. Tests inject their own.
using Clock = std::function<double()>;

/// The step that guesses would join.
struct StepOutlook {
  PassSize planned;    ///< The pass without any guess.
  int spare_rows = 0;  ///< Each guess takes a row and a logit row.
  bool prompts_waiting = false;
};

/// The step's one door to speculation: it runs the drafters and keeps the guesses worth a row.
class Speculator {
 public:
  virtual ~Speculator() = default;

  /// Chooses a tree, often an empty one, for each sequence whose last known token is in this step.
  virtual void propose(std::span<const SequenceView> sequences, const StepOutlook& outlook) = 0;
  /// The tree of the last proposal's `index`-th sequence.
  virtual std::span<const DraftNode> tree(int index) const = 0;
  /// How many of the target's likeliest tokens it would learn from, for each row of the trees.
  virtual int wanted_ranks() const = 0;
  /// Tells them for one node, or -1 for the root, before the sequence has gained anything.
  virtual void overhear(int index, int node, std::span<const RankedToken> best) = 0;
  /// Tells what that sequence gained in the step: the accepted guesses, then the token after them.
  virtual void observe(int index, std::span<const TokenId> gained) = 0;
  /// The sequence has ended; `sequence.tokens` is all that it made.
  virtual void release(const SequenceView& sequence) = 0;
};

struct DrafterSet {
  bool lookup = false;
  std::vector<std::unique_ptr<Network>> networks;  ///< The cheapest first.
};

/// `costs` is the engine's, and outlives the speculator. Guesses are below `vocabulary`.
std::unique_ptr<Speculator> make_speculator(DrafterSet set, int vocabulary, const CostModel& costs,
                                            const Clock& clock);

}  // namespace paceline
