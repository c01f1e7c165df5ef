#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "cache/kv_cache.h"
#include "scheduler/job.h"

namespace paceline {

/// What one step may spend.
struct StepBudget {
  int rows = 0;
  int logit_rows = 0;

  /// While any track is decoding, prompts get only the rows that fit in this time,
  double seconds = std::numeric_limits<double>::infinity();
  int min_prompt_rows = 1;  ///< but at least these.
  double seconds_per_row = 0;
  double seconds_per_attended = 0;  ///< A row's further cost for each token of its context.

  bool whole_prompts = false;  ///< A prompt gets all its rows or none, and nothing is decoded.
};

/// A track that could use rows in this step.
struct Want {
  Job* job = nullptr;
  int track = 0;

  Party party;
  std::uint64_t last_served = 0;  ///< The last step in which its job had rows.
  int begin = 0;                  ///< Its first token that is not computed.
  int stop = 0;                   ///< How far one pass may take it.
  int logits_from = 0;
  int known = 0;
  PrefixMatch match;

  /// A stream lacks only its last token. Anything longer is called a prompt.
  bool is_stream() const { return begin == known - 1; }
};

/// Returns how many rows each of `wants` gets. They are listed oldest first.
///
/// - Streams come first for half of the step, then prompts, and then streams again.
/// - Streams take turns by party, so many choices or many prompts earn no more than one.
/// - Prompt rows go half to the party with the least left to compute, and half to the oldest.
/// - A prompt that is heading for the same block as an older one gives its rows to that one, and
///   will find the block in the cache. That is how requests that arrive together share a prefix,
///   and how preempted beams come to share again.
/// - The first always gets a row, since the others may be waiting for its blocks.
/// - With `whole_prompts`, the first of either half gets its rows even beyond the budget.
std::vector<int> share_rows(const StepBudget& budget, std::span<const Want> wants);

}  // namespace paceline
