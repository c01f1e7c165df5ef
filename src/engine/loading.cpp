#include "engine/loading.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "engine/sizing.h"
#include "hub/hub.h"
#include "model/decoder.h"

namespace paceline {
namespace {

constexpr std::array kWeightNames = {"f32", "bf16", "q8", "q4", "stored"};
constexpr std::array kKvNames = {"f32", "f16", "bf16", "q8"};

void log_line(const EngineOptions& options, const std::string& line) {
  if (options.reporter.log) options.reporter.log(line);
}

std::vector<std::string> drafter_names(const EngineOptions& options) {
  std::vector<std::string> names;
  for (const std::string& name : options.draft) {
    if (name.empty()) fail(ErrorKind::invalid_argument, "draft has an empty name in its list");
    if (name != "none" && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  if (!names.empty() && std::ranges::count(options.draft, "none") > 0) {
    fail(ErrorKind::invalid_argument, "draft lists both none and {}: give one", names.front());
  }
  return names;
}

struct DraftFiles {
  std::unique_ptr<Checkpoint> checkpoint;
  WeightType type;
};

DraftFiles open_draft_model(const std::string& name, const Vocabulary& target,
                            const EngineOptions& options) {
  const auto path = resolve_model(name, ModelFiles::all, options.reporter);
  auto checkpoint = open_checkpoint(path);
  const WeightType type = tune(options, *checkpoint).draft_weights;
  const TextCodec codec = TextCodec::load(path);
  if (const auto token = first_difference(target, codec.vocabulary())) {
    fail(ErrorKind::bad_model,
         "{} cannot draft for this model: their vocabularies differ, first at token {}", name,
         *token);
  }
  return {std::move(checkpoint), type};
}

// Takes the checkpoint, so that its files are unmapped as soon as they are packed.
std::shared_ptr<const Weights> pack_weights(Backend& backend,
                                            std::unique_ptr<Checkpoint> checkpoint, WeightType type,
                                            const EngineOptions& options) {
  auto weights = std::make_shared<Weights>(load_weights(backend, *checkpoint, type));
  for (const std::string& warning : weights->warnings) log_line(options, "warning: " + warning);
  return weights;
}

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
  const std::vector<std::string> drafters = drafter_names(options);
  auto owned_backend = make_backend(
      {.device = options.device, .threads = options.threads.value_or(0), .isa = options.isa});
  Backend& backend = *owned_backend;

  const auto path = resolve_model(name, ModelFiles::all, options.reporter);
  auto checkpoint = open_checkpoint(path);
  tuning = tune(options, *checkpoint);
  context_limit(checkpoint->config(), options);
  LoadedModel loaded{.codec = TextCodec::load(path, options.chat_template),
                     .options = {.defaults = read_generation_config(path),
                                 .max_seqs = tuning.max_seqs,
                                 .prefix_cache = options.prefix_cache,
                                 .steps_per_schedule = tuning.steps_per_schedule,
                                 .draft_tokens = options.draft_tokens,
                                 .own_thread = options.own_thread,
                                 .log = options.reporter.log},
                     .backend = std::move(owned_backend),
                     .costs = std::make_unique<CostModel>()};
  std::vector<DraftFiles> draft_checkpoints;
  for (const std::string& drafter : drafters) {
    if (drafter == "lookup") continue;
    draft_checkpoints.push_back(open_draft_model(drafter, loaded.codec.vocabulary(), options));
  }

  const auto weights = pack_weights(backend, std::move(checkpoint), tuning.weights, options);
  std::vector<std::shared_ptr<const Weights>> draft_weights;
  draft_weights.reserve(draft_checkpoints.size());
  for (auto& [draft, type] : draft_checkpoints) {
    draft_weights.push_back(pack_weights(backend, std::move(draft), type, options));
  }

  const PoolMemory memory{.available = backend.available_bytes(),
                          .block_bytes = kv_block_bytes(backend, weights->config, tuning.kv_type),
                          .draft_models = static_cast<int>(draft_weights.size())};
  const ModelLimits limits = target_limits(weights->config, options, tuning, memory);
  loaded.options.max_cached_blocks = max_cached_blocks(options, tuning, memory.block_bytes);
  loaded.model = make_decoder(backend, weights, tuning.kv_type, limits);

  DrafterSet set{.lookup = std::ranges::count(drafters, "lookup") > 0};
  for (const auto& draft : draft_weights) {
    const std::size_t block_bytes = kv_block_bytes(backend, draft->config, tuning.kv_type);
    set.models.push_back(
        make_decoder(backend, draft, tuning.kv_type,
                     draft_limits(draft->config, block_bytes, limits, memory.block_bytes)));
  }
  if (!drafters.empty()) {
    loaded.speculator =
        make_speculator(std::move(set), loaded.model->vocabulary(), *loaded.costs, steady_seconds);
  }
  log_line(options, describe(loaded, tuning, *weights, drafters));
  return loaded;
}

}  // namespace paceline
