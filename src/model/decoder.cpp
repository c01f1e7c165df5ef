#include "model/decoder.h"

#include <cassert>
#include <utility>

#include "backend/mask_edits.h"
#include "model/forward.h"

namespace paceline {
namespace {

class Decoder final : public Model {
 public:
  Decoder(Backend& backend, std::shared_ptr<const Weights> weights, const CacheOptions& cache,
          const ModelLimits& limits, FeatureStores features)
      : backend_(backend),
        weights_(std::move(weights)),
        architecture_(weights_->architecture),
        limits_(limits),
        caches_(backend, CachePlan(backend, architecture_, limits.context, cache), limits),
        pass_(backend.make_pass({limits.rows, limits.context})),
        picks_(backend.make_picks()),
        forward_(backend, *pass_, *weights_, caches_, limits),
        logits_(backend.make_rows(limits.logit_rows, architecture_.vocabulary)),
        taps_(backend, *weights_, limits, caches_.layout(), std::move(features)) {}

  int vocabulary() const override { return architecture_.vocabulary; }
  const ModelLimits& limits() const override { return limits_; }
  const CacheLayout& cache_layout() const override { return caches_.layout(); }

  void forward(const Batch& batch) override {
    assert(batch.row_count() <= limits_.rows && batch.logit_count() <= limits_.logit_rows);
    backend_.run(*pass_, batch, *picks_, [&] { run(batch.row_count(), batch.logit_count()); });
    taps_.store(batch);
  }

  void edit_cache(int group, const CacheEdits& edits) override {
    caches_.edit(group, edits);
    if (group == 0) taps_.edit(edits);
  }
  void draw(std::span<const Draw> draws) override {
    if (!backend_.draws_with_masks()) draws = mask_edits_.restate(draws, vocabulary());
    backend_.draw(*logits_, draws, *picks_);
  }
  std::span<const Pick> read() override { return backend_.read(*picks_); }

 private:
  void run(int rows, int logit_rows) {
    Rows& residual = forward_.residual();
    backend_.embed(*pass_, *weights_->embedding, residual);
    if (const float scale = architecture_.embedding_scale; scale != 1) {
      backend_.scale(*pass_,
                     {.input = &residual, .factor = scale, .output = &residual, .rows = rows});
    }
    const Rows* last = forward_.run_layers(
        rows, logit_rows, [&](int layer) { taps_.tap_input(*pass_, layer, residual, rows); });
    if (last == nullptr) return;
    taps_.tap_output(*pass_, *last, logit_rows);
    backend_.project(*pass_, {.input = last,
                              .norm = &weights_->final_norm(),
                              .norm_epsilon = architecture_.norm_epsilon,
                              .weights = weights_->head.get(),
                              .output = logits_.get(),
                              .rows = logit_rows});
  }

  Backend& backend_;
  std::shared_ptr<const Weights> weights_;
  const Architecture& architecture_;
  ModelLimits limits_;
  CacheStores caches_;
  std::unique_ptr<Pass> pass_;
  std::unique_ptr<Picks> picks_;
  Forward forward_;
  std::unique_ptr<Rows> logits_;
  MaskEdits mask_edits_;
  FeatureTaps taps_;
};

}  // namespace

std::size_t working_bytes(const Architecture& architecture, const ModelLimits& limits) {
  return Forward::bytes(architecture, limits) +
         sizeof(float) * limits.logit_rows * architecture.vocabulary;
}

std::unique_ptr<Model> make_decoder(Backend& backend, std::shared_ptr<const Weights> weights,
                                    const CacheOptions& cache, const ModelLimits& limits,
                                    FeatureStores features) {
  return std::make_unique<Decoder>(backend, std::move(weights), cache, limits, std::move(features));
}

}  // namespace paceline
