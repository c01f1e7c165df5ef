#pragma once

#include <cstddef>

#include "formats/checkpoint.h"
#include "model/model.h"
#include "paceline/engine.h"

namespace paceline {

/// The engine's options, with the defaults of its device filled in.
struct Tuning {
  WeightType weights;
  WeightType draft_weights;
  KvType kv_type;
  int max_seqs;
  int rows;
  int steps_per_schedule;
  std::size_t logit_bytes;  ///< For the logit rows, unless `max_seqs` rows need more.
  double pool_share;        ///< Of the memory that is left once the weights are loaded.
  bool pool_is_lazy;        ///< A block costs memory only once it is used.
};

/// Throws an Error that names any option out of its range.
Tuning tune(const EngineOptions& options);
/// The same once a model is open: a GGUF runs as stored, and only on the CPU.
Tuning tune(const EngineOptions& options, const Checkpoint& checkpoint);

/// Throws if the options ask for a longer context than the model has.
int context_limit(const ModelConfig& config, const EngineOptions& options);

struct PoolMemory {
  std::size_t available = 0;
  std::size_t block_bytes = 0;
  std::size_t feature_bytes = 0;  ///< What is stored for heads beside each block.
  int draft_pools = 0;
};

ModelLimits target_limits(const ModelConfig& config, const EngineOptions& options,
                          const Tuning& tuning, const PoolMemory& memory);

/// A drafter's pool has at most the target's tokens, and a quarter of its bytes.
ModelLimits draft_limits(const ModelConfig& config, std::size_t block_bytes,
                         const ModelLimits& target, std::size_t target_block_bytes);

/// A head's errors cost only guesses, so it runs at 4 bits beside any quantised target.
WeightType head_weights(const Tuning& tuning);

/// How many blocks may be kept for the prefixes of requests that have ended.
int max_cached_blocks(const EngineOptions& options, const Tuning& tuning, std::size_t block_bytes);

}  // namespace paceline
