#pragma once

#include <cstddef>
#include <limits>

#include "engine/tuning.h"
#include "model/model.h"
#include "paceline/engine.h"

namespace paceline {

struct PoolMemory {
  std::size_t available = 0;
  std::size_t block_bytes = 0;    ///< Of kBlockTokens tokens in every layer.
  std::size_t feature_bytes = 0;  ///< What is stored for heads beside each block.
  int draft_pools = 0;
  std::size_t state_bytes = 0;  ///< Of one sequence. The pool has one state beside its blocks.
  int groups = 1;               ///< On the host, each reserves addresses for the whole pool.
  std::size_t addresses = std::numeric_limits<std::size_t>::max();  ///< That the host has left.
};

ModelLimits target_limits(const Architecture& model, const EngineOptions& options,
                          const Tuning& tuning, const PoolMemory& memory);

/// A drafter's pool has at most the target's tokens, and a quarter of its bytes. One with a
/// state has that whole quarter, and room for one sequence's states beside it.
ModelLimits draft_limits(const Outline& model, std::size_t block_bytes, const ModelLimits& target,
                         std::size_t target_block_bytes, std::size_t state_bytes = 0);

/// How much may be kept for the prefixes of requests that have ended.
std::size_t max_cached_bytes(const EngineOptions& options, const Tuning& tuning,
                             std::size_t state_bytes = 0);

}  // namespace paceline
