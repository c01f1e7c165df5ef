#pragma once

#include <cstdint>
#include <span>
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

/// One request, as the scheduler sees it. It arrives with one track. Between steps, its owner
/// keeps the tracks up to date, and may fork and drop them.
struct Job {
  std::vector<Track> tracks;
  /// The tracks advance only together, as beams do, so one never takes another's blocks.
  bool lockstep = false;

  // The scheduler keeps the rest.
  std::uint64_t arrival = 0;
  bool preempted = false;    ///< It has lost blocks and had no rows since.
  bool emptied = false;      ///< A track of it has had to give up all its blocks at once.
  bool past_prompt = false;  ///< Its prompt has had its last row.
  int prompt_reached = 0;    ///< Prompt tokens that have ever been planned or adopted.
  int cached_tokens = 0;     ///< Those among them that it first got from the prefix cache.
};

}  // namespace paceline
