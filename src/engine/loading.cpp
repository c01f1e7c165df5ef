#include "engine/loading.h"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "engine/drafter_files.h"
#include "engine/sizing.h"
#include "hub/hub.h"
#include "model/decoder.h"

namespace paceline {
namespace {

constexpr std::array kWeightNames = {"f32", "bf16", "q8", "q4", "stored"};
constexpr std::array kKvNames = {"f32", "f16", "bf16", "q8"};

std::string describe(const LoadedModel& loaded, const Tuning& tuning, const Weights& weights,
                     const std::vector<std::string>& drafters) {
  const ModelLimits& limits = loaded.model->limits();
  return fmt::format(
      "{} weights ({} MiB) on {}; {} KV pool of {} tokens; context of {}; drafting: {}",
      kWeightNames.at(static_cast<std::size_t>(tuning.weights)), weights.bytes >> 20,
      loaded.backend->description(), kKvNames.at(static_cast<std::size_t>(tuning.kv_type)),
      limits.pool_blocks * kBlockTokens, limits.context,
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
  auto checkpoint = open_checkpoint(path);
  tuning = tune(options, *checkpoint);
  context_limit(checkpoint->config(), options);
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
  drafters.open(backend, checkpoint->config(), loaded.codec.vocabulary());

  const auto weights =
      pack_weights(backend, std::move(checkpoint), tuning.weights, options.reporter);
  drafters.pack(backend);

  PoolMemory memory{.available = backend.available_bytes(),
                    .block_bytes = kv_block_bytes(backend, weights->config, tuning.kv_type)};
  drafters.count_into(memory, weights->config);
  const ModelLimits limits = target_limits(weights->config, options, tuning, memory);
  loaded.options.max_cached_blocks =
      max_cached_blocks(options, tuning, memory.block_bytes + memory.feature_bytes);

  FeatureStores features;
  DrafterSet set = drafters.make(backend, {*weights, tuning, limits, memory.block_bytes}, features);
  loaded.model = make_decoder(backend, weights, tuning.kv_type, limits, std::move(features));
  if (!drafters.names().empty()) {
    loaded.speculator =
        make_speculator(std::move(set), loaded.model->vocabulary(), *loaded.costs, steady_seconds);
  }
  if (options.reporter.log)
    options.reporter.log(describe(loaded, tuning, *weights, drafters.names()));
  return loaded;
}

}  // namespace paceline
