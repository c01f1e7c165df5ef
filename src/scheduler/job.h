#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "cache/kv_cache.h"

namespace paceline {

/// One sequence, as the scheduler sees it: tokens that are known, and fewer that are computed.
struct Track {
  std::span<const TokenId> tokens;
  /// The first position whose logits are wanted, which is usually the last. Only earlier tokens
  /// may come from the cache. With none wanted, the track rests.
  int logits_from = 0;
  BlockTable table;

  int known() const { return static_cast<int>(tokens.size()); }
  bool rests() const { return logits_from >= known(); }
  /// The tokens that need not be computed here, if the cache has them.
  std::span<const TokenId> reusable() const { return tokens.first(logits_from); }
};

/// Who takes turns: all the jobs of one call together, or else one job. It is the call and 0, or 0
/// and the job's arrival.
using Party = std::pair<std::uint64_t, std::uint64_t>;

/// One request, as the scheduler sees it. It arrives with one track. Between steps, its owner
/// keeps the tracks up to date, and may fork and drop them.
struct Job {
  std::vector<Track> tracks;
  /// The tracks advance only together, as beams do, so one never takes another's blocks.
  bool lockstep = false;
  std::uint64_t call = 0;  ///< The same for the prompts of one call, and 0 for a job on its own.

  // The scheduler keeps the rest.
  std::uint64_t arrival = 0;
  std::uint64_t round = 0;        ///< Of the waiting line.
  std::uint64_t last_served = 0;  ///< The last plan in which it had rows.
  int passed = 0;            ///< How many jobs have started ahead of it while it waits for blocks.
  bool preempted = false;    ///< It has lost blocks and had no rows since.
  bool emptied = false;      ///< A track of it has had to give up all its blocks at once.
  bool past_prompt = false;  ///< Its prompt has had its last row.
  int prompt_reached = 0;    ///< Prompt tokens that have ever been planned or adopted.
  int cached_tokens = 0;     ///< Those among them that it first got from the prefix cache.

  Party party() const { return {call, call == 0 ? arrival : 0}; }
};

}  // namespace paceline
