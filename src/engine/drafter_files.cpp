#include "engine/drafter_files.h"

#include <algorithm>
#include <utility>

#include "draft/recorder.h"
#include "heads/mtp.h"
#include "hub/hub.h"
#include "model/decoder.h"
#include "support/error.h"
#include "text/text_codec.h"

namespace paceline {
namespace {

constexpr std::string_view kRecordPrefix = "record:";

void report_warnings(const std::vector<std::string>& warnings, const Reporter& reporter) {
  if (!reporter.log) return;
  for (const std::string& warning : warnings) reporter.log("warning: " + warning);
}

std::unique_ptr<Head> make_head(Backend& backend, const HeadFiles& files,
                                const DrafterFiles::Target& target) {
  const KvType kv_type = target.tuning.kv_type;
  // For a head that has no cache, any size will do.
  std::size_t block_bytes = files.caches.empty() ? target.block_bytes : 0;
  for (const KvSpec& cache : files.caches)
    block_bytes += backend.kv_bytes({kv_type, 1, cache.heads, cache.head_size, 1});
  // The context is the target's: a head's config gives only the length that it was trained on.
  const HeadParts parts{.backend = backend,
                        .files = files,
                        .target = target.weights,
                        .type = head_weights(target.tuning),
                        .kv_type = kv_type,
                        .limits = draft_limits(target.weights.architecture, block_bytes,
                                               target.limits, target.block_bytes)};
  std::unique_ptr<Head> head = files.make(parts);
  files.tensors.require_all_used();
  return head;
}

}  // namespace

std::shared_ptr<const Weights> pack_weights(Backend& backend, OpenModel files, WeightType type,
                                            const Reporter& reporter) {
  auto weights =
      std::make_shared<Weights>(load_weights(backend, files.architecture, *files.checkpoint, type));
  files.checkpoint.reset();
  report_warnings(weights->warnings, reporter);
  return weights;
}

DrafterFiles::DrafterFiles(const EngineOptions& options) : options_(options) {
  for (const std::string& name : options.draft) {
    if (name.empty()) fail(ErrorKind::invalid_argument, "draft has an empty name in its list");
    if (name != "none" && std::ranges::count(names_, name) == 0) names_.push_back(name);
  }
  if (!names_.empty() && std::ranges::count(options.draft, "none") > 0) {
    fail(ErrorKind::invalid_argument, "draft lists both none and {}: give one", names_.front());
  }
}

void DrafterFiles::open(const OpenModel& model, const Vocabulary& vocabulary) {
  const Architecture& target = model.architecture;
  if (target.pooling) return names_.clear();  // It generates nothing.
  const bool has_own = has_mtp(target, *model.checkpoint);
  const auto listed = [&](const char* name) { return std::ranges::count(names_, name) > 0; };
  if (std::erase(names_, "auto") > 0) {
    if (has_own && !listed("mtp")) names_.insert(names_.begin(), "mtp");
    if (!listed("lookup")) names_.insert(names_.begin(), "lookup");
  }
  wants_mtp_ = listed("mtp");
  if (wants_mtp_ && !has_own) {
    fail(ErrorKind::bad_model, "draft lists mtp, but {} has no layer that predicts further tokens",
         model.checkpoint->name());
  }
  for (const std::string& name : names_) {
    if (name == "lookup" || name == "mtp") continue;
    if (name.starts_with(kRecordPrefix)) {
      recording_ = name.substr(kRecordPrefix.size());
      if (std::error_code ignored; !std::filesystem::is_directory(recording_, ignored))
        fail(ErrorKind::invalid_argument, "draft lists {}, but that is no folder", name);
      recorded_features_ = make_recorded_features(target);
      continue;
    }
    auto head = open_head(resolve_model(name, ModelFiles::head, options_.reporter), target);
    if (!head) {
      open_draft_model(name, target, vocabulary);
      continue;
    }
    report_warnings(head->warnings, options_.reporter);
    heads_.push_back(std::move(*head));
  }
}

void DrafterFiles::open_draft_model(const std::string& name, const Architecture& target,
                                    const Vocabulary& vocabulary) {
  const auto path = resolve_model(name, ModelFiles::all, options_.reporter);
  OpenModel files = open_model(path);
  if (files.architecture.pooling) {
    fail(ErrorKind::bad_model, "{} cannot draft: it embeds or scores, and does not generate", name);
  }
  const WeightType type = tune(options_, files).draft_weights;
  const TextCodec codec = TextCodec::load(path);
  if (const auto token = first_difference(vocabulary, codec.vocabulary())) {
    fail(ErrorKind::bad_model,
         "{} cannot draft for this model: their vocabularies differ, first at token {}", name,
         *token);
  }
  // GGUF may keep the prediction layer in a file of its own, without any of the model's layers.
  const Architecture& own = files.architecture;
  if (!has_mtp(own, *files.checkpoint) || files.checkpoint->find(own.vectors[0].tensors[0].name)) {
    models_.push_back({.files = std::move(files), .type = type});
    return;
  }
  if (own.hidden_size != target.hidden_size || own.vocabulary != target.vocabulary) {
    fail(ErrorKind::bad_model,
         "{} cannot draft for this model: it has a width of {} and a vocabulary of {}, and the "
         "model {} and {}",
         name, own.hidden_size, own.vocabulary, target.hidden_size, target.vocabulary);
  }
  wants_mtp_ = true;
  mtp_file_ = std::move(files);
}

void DrafterFiles::pack(Backend& backend, const OpenModel& target) {
  if (wants_mtp_) {
    const OpenModel& files = mtp_file_ ? *mtp_file_ : target;
    mtp_ = load_mtp(backend, files.architecture, *files.checkpoint, tune(options_, files).weights);
    mtp_file_.reset();
  }
  for (auto& [files, type, weights] : models_)
    weights = pack_weights(backend, std::move(files), type, options_.reporter);
}

void DrafterFiles::count_into(PoolMemory& memory, const Outline& target) const {
  memory.draft_pools += static_cast<int>(models_.size() + heads_.size()) + (mtp_ ? 1 : 0);
  if (mtp_) memory.feature_bytes += FeatureStore::block_bytes(1, target.hidden_size);
  if (recorded_features_)
    memory.feature_bytes += FeatureStore::block_bytes(1, recorded_features_->width());
  for (const HeadFiles& head : heads_) {
    memory.feature_bytes +=
        FeatureStore::block_bytes(head.feature_layers.size(), target.hidden_size);
  }
}

DrafterSet DrafterFiles::make(Backend& backend, const Target& target, FeatureStores& features) {
  DrafterSet set{.lookup = std::ranges::count(names_, "lookup") > 0};
  for (const HeadFiles& files : heads_) {
    features.push_back(std::make_shared<FeatureStore>(
        files.feature_layers, target.weights.architecture.hidden_size, files.every_output));
    set.networks.push_back(make_head_network(make_head(backend, files, target), features.back()));
  }
  // A draft model takes back its guesses, which a window that had slid on would not allow.
  const CacheOptions cache{.kv_type = target.tuning.kv_type, .flat = true};
  const auto limits_of = [&](const Architecture& drafter) {
    const CachePlan plan(backend, drafter, target.limits.context, cache);
    return draft_limits(drafter, plan.block_bytes(), target.limits, target.block_bytes,
                        plan.state_bytes());
  };
  if (mtp_) {
    const Architecture& model = target.weights.architecture;
    features.push_back(std::make_shared<FeatureStore>(std::vector{model.layer_count()},
                                                      model.hidden_size, /*every_output=*/true));
    set.networks.push_back(make_head_network(
        make_mtp(backend, mtp_, target.weights, cache.kv_type, limits_of(mtp_->architecture)),
        features.back()));
  }
  for (const DraftModel& model : models_) {
    const ModelLimits limits = limits_of(model.weights->architecture);
    set.networks.push_back(make_model_network(make_decoder(backend, model.weights, cache, limits)));
  }
  if (recorded_features_) {
    record_model(backend, target.weights, *recorded_features_, target.limits.context, recording_);
    features.push_back(recorded_features_);
    set.recorder = make_recorder(recorded_features_, recording_);
  }
  return set;
}

}  // namespace paceline
