#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "disk/digest.h"
#include "draft/cost_model.h"
#include "draft/drafter.h"
#include "formats/generation_config.h"
#include "model/model.h"
#include "text/text_codec.h"

namespace paceline {

class Turns;
class Adapters;
namespace disk {
class BlockStore;
}
struct PoolingSpec;

/// Seconds on the system's monotonic clock.
double steady_seconds();

/// What an engine is built from. Whatever is borrowed must outlive it.
struct EngineParts {
  Model& model;  ///< Its limits give the pool's size, a step's rows and the context.
  TextCodec codec;
  CostModel& costs;  ///< The engine teaches it.
  std::span<const std::unique_ptr<Drafter>> drafters;
  Clock clock = steady_seconds;
  Turns* turns = nullptr;  ///< If other engines use the model's back end.
  const Adapters* adapters = nullptr;
};

struct CoreOptions {
  GenerationConfig defaults;  ///< The codec's EOS and BOS are added to its own.
  int max_seqs = 64;
  bool prefix_cache = true;
  std::size_t max_cached_bytes =
      std::numeric_limits<std::size_t>::max();  ///< That no request holds.
  int steps_per_schedule = 1;
  std::optional<int> draft_tokens;
  bool own_thread = false;
  std::function<void(std::string_view line)> log;
  std::shared_ptr<disk::BlockStore> prefix_store;  ///< Or none.
  disk::Digest engine_digest{};                    ///< What the names of its blocks start from.
  std::shared_ptr<const PoolingSpec> pooling;      ///< The model's, if it does not generate.
  bool is_judge = false;                           ///< It also scores, as engine/judging.h says.
};

}  // namespace paceline
