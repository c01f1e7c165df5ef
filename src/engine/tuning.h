#pragma once

#include <cstddef>
#include <cstdint>

#include "families/registry.h"
#include "options/tables.h"
#include "paceline/engine.h"

namespace paceline {

inline constexpr std::size_t kMiB = std::size_t{1} << 20;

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
Tuning tune(const EngineOptions& options, const OpenModel& model);

/// Throws if the options ask for a longer context than the model has.
int context_limit(const Outline& model, const EngineOptions& options);

/// A head's errors cost only guesses, so it runs at 4 bits beside any quantised target.
WeightType head_weights(const Tuning& tuning);

}  // namespace paceline
