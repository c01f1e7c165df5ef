#pragma once

#include <span>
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

  void clear() { views_.clear(); }
  /// Enters a plain sequence for the next proposal. Returns its index there, or kNotShown.
  int show(const Generation& generation, int track, const Sequence& sequence);
  void propose(const StepOutlook& outlook);
  std::span<const DraftNode> tree(int index) const;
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
};

}  // namespace paceline
