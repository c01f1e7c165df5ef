#include "engine/drafter_files.h"

#include <algorithm>
#include <utility>

#include "hub/hub.h"
#include "model/decoder.h"
#include "support/error.h"
#include "text/text_codec.h"

namespace paceline {
namespace {

void report_warnings(const std::vector<std::string>& warnings, const Reporter& reporter) {
  if (!reporter.log) return;
  for (const std::string& warning : warnings) reporter.log("warning: " + warning);
}

std::unique_ptr<Head> make_head(Backend& backend, const HeadFiles& files,
                                const DrafterFiles::Target& target) {
  const auto* eagle3 = std::get_if<Eagle3Config>(&files.config);
  const KvType kv_type = target.tuning.kv_type;
  // A ReDrafter has no cache, so any size will do.
  const Outline& outline = eagle3 != nullptr ? eagle3->block.outline : target.weights.architecture;
  const std::size_t block_bytes =
      eagle3 != nullptr ? backend.kv_bytes({kv_type, 1, eagle3->block.attention.kv_heads,
                                            eagle3->block.attention.head_size, 1})
                        : target.block_bytes;
  const HeadParts parts{
      .backend = backend,
      .files = files,
      .target = target.weights,
      .type = head_weights(target.tuning),
      .kv_type = kv_type,
      .limits = draft_limits(outline, block_bytes, target.limits, target.block_bytes)};
  return eagle3 != nullptr ? make_eagle3(parts) : make_redrafter(parts);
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

void DrafterFiles::open(const Architecture& target, const Vocabulary& vocabulary) {
  for (const std::string& name : names_) {
    if (name == "lookup") continue;
    auto head = open_head(resolve_model(name, ModelFiles::head, options_.reporter), target);
    if (!head) {
      open_draft_model(name, vocabulary);
      continue;
    }
    report_warnings(head->warnings, options_.reporter);
    heads_.push_back(std::move(*head));
  }
}

void DrafterFiles::open_draft_model(const std::string& name, const Vocabulary& vocabulary) {
  const auto path = resolve_model(name, ModelFiles::all, options_.reporter);
  OpenModel files = open_model(path);
  const WeightType type = tune(options_, files).draft_weights;
  const TextCodec codec = TextCodec::load(path);
  if (const auto token = first_difference(vocabulary, codec.vocabulary())) {
    fail(ErrorKind::bad_model,
         "{} cannot draft for this model: their vocabularies differ, first at token {}", name,
         *token);
  }
  models_.push_back({.files = std::move(files), .type = type});
}

void DrafterFiles::pack(Backend& backend) {
  for (auto& [files, type, weights] : models_)
    weights = pack_weights(backend, std::move(files), type, options_.reporter);
}

void DrafterFiles::count_into(PoolMemory& memory, const Outline& target) const {
  memory.draft_pools += static_cast<int>(models_.size() + heads_.size());
  for (const HeadFiles& head : heads_) {
    memory.feature_bytes +=
        FeatureStore::block_bytes(head.feature_layers.size(), target.hidden_size);
  }
}

DrafterSet DrafterFiles::make(Backend& backend, const Target& target, FeatureStores& features) {
  DrafterSet set{.lookup = std::ranges::count(names_, "lookup") > 0};
  for (const HeadFiles& files : heads_) {
    features.push_back(std::make_shared<FeatureStore>(files.feature_layers,
                                                      target.weights.architecture.hidden_size));
    set.networks.push_back(make_head_network(make_head(backend, files, target), features.back()));
  }
  // A draft model takes back its guesses, which only a flat cache allows.
  const CacheOptions cache{.kv_type = target.tuning.kv_type, .flat = true};
  for (const DraftModel& model : models_) {
    const Architecture& architecture = model.weights->architecture;
    const std::size_t block_bytes =
        CachePlan(backend, architecture, target.limits.context, cache).block_bytes();
    const ModelLimits limits =
        draft_limits(architecture, block_bytes, target.limits, target.block_bytes);
    set.networks.push_back(make_model_network(make_decoder(backend, model.weights, cache, limits)));
  }
  return set;
}

}  // namespace paceline
