#pragma once

#include <span>
#include <utility>
#include <vector>

#include "engine/generation.h"
#include "engine/parts.h"

namespace paceline {

/// Shows the speculator the sequences that may be drafted for. A speculator that throws is dropped,
/// and requests go on without it.
class Drafting {
 public:
  static constexpr int kNotShown = -1;

  Drafting(Speculator* speculator, const CoreOptions& options);

  void clear();
  /// Enters a plain sequence for the next proposal. Returns its index there, or kNotShown.
  int show(const Generation& generation, const Chunk& chunk, const Sequence& sequence);
  void propose(const StepOutlook& outlook);
  std::span<const DraftNode> tree(int index) const;
  /// Adds the draws that the speculator would learn from, for a tree whose logits start there.
  void ask(int index, int root_logit_row, std::vector<Draw>& draws);
  /// Takes the answers to all those draws.
  void hear(std::span<const Pick> picks);
  void observe(int index, std::span<const TokenId> gained);
  /// Releases every sequence of a request that has ended.
  void release(Generation& generation);

 private:
  std::optional<int> fixed_nodes(const Generation& generation) const;
  bool drafts_for(const Generation& generation) const;
  SequenceView view_of(const Generation& generation, int track, const Sequence& sequence) const;
  template <class Call>
  void guarded(const Call& call);

  Speculator* speculator_;
  const CoreOptions& options_;
  std::vector<SequenceView> views_;
  std::vector<std::pair<int, int>> asked_;  ///< The index and the node behind each draw.
};

}  // namespace paceline
