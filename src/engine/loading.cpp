#include "engine/loading.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "base/system.h"
#include "disk/block_store.h"
#include "engine/drafter_files.h"
#include "engine/judging.h"
#include "engine/prefix_names.h"
#include "engine/sizing.h"
#include "engine/turns.h"
#include "hub/hub.h"
#include "model/decoder.h"
#include "model/pooler.h"
#include "model/pooling.h"
#include "options/precisions.h"
#include "support/error.h"

namespace paceline {
namespace {

std::string describe(const LoadedModel& loaded, const Tuning& tuning, const Weights& weights,
                     const std::vector<std::string>& drafters) {
  const ModelLimits& limits = loaded.model->limits();
  if (const auto& pooling = loaded.options.pooling) {
    return fmt::format(
        "{} weights ({} MiB) on {}; context of {}; gives {}", name_of(tuning.weights),
        weights.bytes >> 20, loaded.backend->description(), limits.context,
        pooling->task == Task::score ? "scores" : fmt::format("vectors of {}", pooling->width));
  }
  return fmt::format(
      "{} weights ({} MiB) on {}; {} KV pool of {} tokens; context of {}; drafting: {}",
      name_of(tuning.weights), weights.bytes >> 20, loaded.backend->description(),
      name_of(tuning.kv_type), limits.pool_blocks * kBlockTokens, limits.context,
      drafters.empty() ? "none" : fmt::to_string(fmt::join(drafters, ", ")));
}

std::shared_ptr<disk::BlockStore> open_prefix_store(const EngineOptions& options,
                                                    const Backend& backend) {
  constexpr std::uint64_t kDefaultBytes = std::uint64_t{8} << 30;
  if (options.prefix_cache_dir.empty()) return nullptr;
  if (!backend.has(Feature::host_cache)) {
    fail(ErrorKind::invalid_argument, "prefix_cache_dir needs what this back end ({}) lacks: {}",
         backend.description(), describe(Feature::host_cache));
  }
  return std::make_shared<disk::BlockStore>(options.prefix_cache_dir,
                                            options.prefix_cache_disk.value_or(kDefaultBytes),
                                            options.reporter.log);
}

ExpertReads expert_reads(const Weights& weights) {
  const auto& matrices = weights.architecture.matrices;
  const auto experts = std::ranges::max_element(matrices, {}, &MatrixSpec::bank);
  if (experts == matrices.end() || experts->bank == 0) return {};
  const double chosen = static_cast<double>(experts->chosen) / experts->bank;
  const auto all = static_cast<double>(weights.bank_bytes);
  const auto others = static_cast<double>(weights.bytes - weights.embedding_bytes) - all;
  return {.chosen = chosen, .passes = all / (others + chosen * all)};
}

/// Cached keys would go stale if the factors changed as a sequence grew, so the limit picks them.
void tell_of_long_rope(const Architecture& architecture, int context, const Reporter& reporter) {
  for (const RopeConfig& rope : architecture.ropes) {
    if (!reporter.log || rope.long_factors.empty() || context <= rope.original_context) continue;
    reporter.log(fmt::format(
        "RoPE's long factors are used at every length; for transformers' results on texts of up to "
        "{0} tokens, give --max-model-len {0}",
        rope.original_context));
  }
}

/// For each model after the first: without the options that are made for one model.
EngineOptions for_companion(EngineOptions options) {
  options.chat_template.clear();
  options.lora_modules.clear();
  if (options.draft != std::vector<std::string>{"none"}) options.draft = EngineOptions().draft;
  return options;
}

/// One model on its way from files to a LoadedModel. Its functions are called in this order, each
/// for all the models before the next.
class ModelLoader {
 public:
  ModelLoader(std::string name, EngineOptions options, bool is_alone)
      : name_(std::move(name)),
        options_(std::move(options)),
        is_alone_(is_alone),
        drafters_(options_) {}

  void open(std::shared_ptr<Backend> backend) {
    const auto path = resolve_model(name_, ModelFiles::all, options_.reporter);
    files_.emplace(open_model(path));
    fit_options(files_->architecture);
    tuning_ = tune(options_, *files_);
    context_ = context_limit(files_->architecture, options_);
    tell_of_long_rope(files_->architecture, context_, options_.reporter);
    loaded_.emplace(
        LoadedModel{.codec = TextCodec::load(path, options_.chat_template,
                                             {options_.reasoning_effort, options_.template_date}),
                    .options = {.defaults = read_generation_config(path),
                                .max_seqs = tuning_.max_seqs,
                                .prefix_cache = options_.prefix_cache,
                                .steps_per_schedule = tuning_.steps_per_schedule,
                                .draft_tokens = options_.draft_tokens,
                                .own_thread = options_.own_thread,
                                .log = options_.reporter.log},
                    .backend = std::move(backend)});
    loaded_->options.pooling = files_->architecture.pooling;
    loaded_->options.is_judge = is_judge(name_, files_->architecture, loaded_->codec);
    drafters_.open(*files_, loaded_->codec.vocabulary());
    for (const NamedAdapter& given : read_lora_modules(options_.lora_modules)) {
      adapters_.push_back(
          open_adapter(given, *loaded_->backend, files_->architecture, options_.reporter));
    }
    loaded_->options.prefix_store = open_prefix_store(options_, *loaded_->backend);
    if (loaded_->options.prefix_store) files_digest_ = digest_of_files(path);
  }

  void pack() {
    Backend& backend = *loaded_->backend;
    drafters_.pack(backend, *files_);
    weights_ = pack_weights(backend, std::move(*files_), tuning_.weights, options_.reporter);
    const Architecture& architecture = weights_->architecture;
    loaded_->costs = std::make_unique<CostModel>(expert_reads(*weights_));
    loaded_->adapters = std::make_unique<Adapters>(backend, weights_);
    for (const OpenAdapter& adapter : std::exchange(adapters_, {})) loaded_->adapters->add(adapter);

    cache_.kv_type = tuning_.kv_type;
    const CachePlan plan(backend, architecture, context_, cache_);
    memory_ = {.block_bytes = plan.block_bytes(),
               .state_bytes = plan.state_bytes(),
               .groups = static_cast<int>(plan.groups.size())};
    loaded_->options.max_cached_bytes = max_cached_bytes(options_, tuning_, memory_.state_bytes);
    drafters_.count_into(memory_, architecture);
    cache_.feature_bytes = memory_.feature_bytes;
  }

  MemoryNeed need() const {
    return memory_need(weights_->architecture, options_, tuning_, memory_);
  }

  LoadedModel finish(const MemoryShare& share) {
    LoadedModel& loaded = *loaded_;
    Backend& backend = *loaded.backend;
    const Architecture& architecture = weights_->architecture;
    memory_.available = share.available;
    memory_.addresses = share.addresses;
    options_.kv_memory = share.kv_memory;
    const ModelLimits limits = target_limits(architecture, options_, tuning_, memory_);

    FeatureStores features;
    DrafterSet set =
        drafters_.make(backend, {*weights_, tuning_, limits, memory_.block_bytes}, features);
    loaded.model = architecture.pooling
                       ? make_pooler(backend, weights_, cache_, limits)
                       : make_decoder(backend, weights_, cache_, limits, std::move(features));
    if (loaded.options.prefix_store) {
      loaded.options.engine_digest =
          digest_of_engine(files_digest_, tuning_, backend, *loaded.model);
    }
    if (!drafters_.names().empty()) {
      loaded.drafters = make_drafters(std::move(set), architecture.vocabulary, steady_seconds,
                                      options_.reporter.log);
    }
    if (options_.reporter.log) {
      options_.reporter.log((is_alone_ ? "" : name_ + ": ") +
                            describe(loaded, tuning_, *weights_, drafters_.names()));
    }
    return std::move(loaded);
  }

 private:
  /// Options that were meant for a chat model must not change the vectors of one beside it.
  void fit_options(const Architecture& model) {
    if (!is_alone_ && options_.max_model_len > context_limit(model, {})) {
      options_.max_model_len.reset();
    }
    if (!model.pooling) return;
    if (!is_alone_ && options_.weights == WeightType::q4) options_.weights.reset();
    if (model.pooling->both_ways) options_.prefix_cache = false;
    options_.prefix_cache_dir.clear();
    options_.prefix_cache_disk.reset();
  }

  std::string name_;
  EngineOptions options_;
  bool is_alone_;
  DrafterFiles drafters_;
  Tuning tuning_{};
  int context_ = 0;
  std::optional<OpenModel> files_;
  disk::Digest files_digest_{};
  std::vector<OpenAdapter> adapters_;
  std::shared_ptr<const Weights> weights_;
  CacheOptions cache_;
  PoolMemory memory_;
  std::optional<LoadedModel> loaded_;
};

}  // namespace

std::vector<LoadedModel> load_models(const std::vector<std::string>& names,
                                     const EngineOptions& options) {
  if (names.empty()) fail(ErrorKind::invalid_argument, "models must name at least one");
  tune(options);  // Checks them.
  const bool is_alone = names.size() == 1;
  std::shared_ptr<Backend> backend;  // Outlives whatever the loaders hold of it.
  std::deque<ModelLoader> loaders;
  for (const std::string& name : names) {
    loaders.emplace_back(name, loaders.empty() ? options : for_companion(options), is_alone);
  }
  backend = make_backend(
      {.device = options.device, .threads = options.threads.value_or(0), .isa = options.isa});
  for (ModelLoader& loader : loaders) loader.open(backend);

  std::vector<MemoryNeed> needs;
  for (ModelLoader& loader : loaders) {
    loader.pack();
    needs.push_back(loader.need());
  }
  const std::vector<MemoryShare> shares =
      divide_memory({backend->available_bytes(), available_addresses(), options.kv_memory}, needs);

  const auto turns = is_alone ? nullptr : std::make_shared<Turns>(steady_seconds);
  std::vector<LoadedModel> models;
  for (ModelLoader& loader : loaders) {
    models.push_back(loader.finish(shares[models.size()]));
    models.back().turns = turns;
  }
  return models;
}

}  // namespace paceline
