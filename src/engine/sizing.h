#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <span>
#include <vector>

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

/// What one of several models asks of the memory that is left once all their weights are loaded.
struct MemoryNeed {
  std::size_t least = 0;  ///< For a step, or for a pool whose size was given in tokens.
  std::size_t more = 0;   ///< Beyond that, until its pool is as large as it could use.
};

struct MemoryShare {
  std::size_t available = 0;
  std::size_t addresses = 0;
  std::optional<std::uint64_t> kv_memory;
};

MemoryNeed memory_need(const Architecture& model, const EngineOptions& options,
                       const Tuning& tuning, const PoolMemory& memory);

/// Each gets its least, and then an equal part. What one cannot use goes to the others.
std::vector<MemoryShare> divide_memory(const MemoryShare& whole, std::span<const MemoryNeed> needs);

/// A drafter's pool has at most the target's tokens, and a quarter of its bytes. One with a
/// state has that whole quarter, and room for one sequence's states beside it.
ModelLimits draft_limits(const Outline& model, std::size_t block_bytes, const ModelLimits& target,
                         std::size_t target_block_bytes, std::size_t state_bytes = 0);

/// How much may be kept for the prefixes of requests that have ended.
std::size_t max_cached_bytes(const EngineOptions& options, const Tuning& tuning,
                             std::size_t state_bytes = 0);

}  // namespace paceline
