#include "engine/loading.h"

#include <fmt/format.h>

#include <utility>

#include "base/system.h"
#include "engine/drafter_files.h"
#include "engine/sizing.h"
#include "hub/hub.h"
#include "model/decoder.h"
#include "options/precisions.h"

namespace paceline {
namespace {

std::string describe(const LoadedModel& loaded, const Tuning& tuning, const Weights& weights,
                     const std::vector<std::string>& drafters) {
  const ModelLimits& limits = loaded.model->limits();
  return fmt::format(
      "{} weights ({} MiB) on {}; {} KV pool of {} tokens; context of {}; drafting: {}",
      name_of(tuning.weights), weights.bytes >> 20, loaded.backend->description(),
      name_of(tuning.kv_type), limits.pool_blocks * kBlockTokens, limits.context,
      drafters.empty() ? "none" : fmt::to_string(fmt::join(drafters, ", ")));
}

}  // namespace

LoadedModel load_model(const std::string& name, const EngineOptions& options) {
  Tuning tuning = tune(options);
  DrafterFiles drafters(options);
  auto owned_backend = make_backend(
      {.device = options.device, .threads = options.threads.value_or(0), .isa = options.isa});
  Backend& backend = *owned_backend;

  const auto path = resolve_model(name, ModelFiles::all, options.reporter);
  OpenModel files = open_model(path);
  tuning = tune(options, files);
  const int context = context_limit(files.architecture, options);
  LoadedModel loaded{.codec = TextCodec::load(path, options.chat_template,
                                              {options.reasoning_effort, options.template_date}),
                     .options = {.defaults = read_generation_config(path),
                                 .max_seqs = tuning.max_seqs,
                                 .prefix_cache = options.prefix_cache,
                                 .steps_per_schedule = tuning.steps_per_schedule,
                                 .draft_tokens = options.draft_tokens,
                                 .own_thread = options.own_thread,
                                 .log = options.reporter.log},
                     .backend = std::move(owned_backend),
                     .costs = std::make_unique<CostModel>()};
  drafters.open(files, loaded.codec.vocabulary());

  drafters.pack(backend, files);
  const auto weights = pack_weights(backend, std::move(files), tuning.weights, options.reporter);
  const Architecture& architecture = weights->architecture;

  CacheOptions cache{.kv_type = tuning.kv_type};
  const CachePlan plan(backend, architecture, context, cache);
  PoolMemory memory{.available = backend.available_bytes(),
                    .block_bytes = plan.block_bytes(),
                    .state_bytes = plan.state_bytes(),
                    .groups = static_cast<int>(plan.groups.size()),
                    .addresses = available_addresses()};
  loaded.options.max_cached_bytes = max_cached_bytes(options, tuning, memory.state_bytes);
  drafters.count_into(memory, architecture);
  cache.feature_bytes = memory.feature_bytes;
  const ModelLimits limits = target_limits(architecture, options, tuning, memory);

  FeatureStores features;
  DrafterSet set = drafters.make(backend, {*weights, tuning, limits, memory.block_bytes}, features);
  loaded.model = make_decoder(backend, weights, cache, limits, std::move(features));
  if (!drafters.names().empty()) {
    loaded.drafters = make_drafters(std::move(set), architecture.vocabulary, steady_seconds);
  }
  if (options.reporter.log)
    options.reporter.log(describe(loaded, tuning, *weights, drafters.names()));
  return loaded;
}

}  // namespace paceline
