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
        taps_(backend, *weights_, limits, caches_.layout(), std::move(features)),
        replayed_(caches_.layout()) {
    if (taps_.want_every_output()) forward_.keep_every_row();
  }

  int vocabulary() const override { return architecture_.vocabulary; }
  const ModelLimits& limits() const override { return limits_; }
  const CacheLayout& cache_layout() const override { return caches_.layout(); }

  void forward(const Batch& batch) override {
    assert(batch.row_count() <= limits_.rows && batch.logit_count() <= limits_.logit_rows);
    backend_.run(*pass_, batch, *picks_, [&] { run(batch); });
    if (weights_->checkpoint) weights_->checkpoint->require_intact();
    taps_.store(batch);
  }

  void edit_cache(int group, const CacheEdits& edits) override {
    caches_.edit(group, edits);
    if (group == 0) taps_.edit(edits);
    if (!edits.replays.empty()) replay(group, edits.replays);
  }
  std::vector<std::span<std::byte>> block_memory(int group, BlockId block) override {
    std::vector<std::span<std::byte>> pieces = caches_.memory(group, block);
    if (group == 0) taps_.list_memory(block, pieces);
    return pieces;
  }
  void draw(std::span<const Draw> draws) override {
    if (!backend_.draws_with_masks()) draws = mask_edits_.restate(draws, vocabulary());
    backend_.draw(*logits_, draws, *picks_);
  }
  std::span<const Pick> read() override { return backend_.read(*picks_); }

 private:
  void run(const Batch& batch) {
    const int rows = batch.row_count();
    const int logit_rows = batch.logit_count();
    Rows& residual = forward_.residual();
    backend_.embed(*pass_, *weights_->embedding, residual);
    if (const float scale = architecture_.embedding_scale; scale != 1) {
      backend_.scale(*pass_,
                     {.input = &residual, .factor = scale, .output = &residual, .rows = rows});
    }
    const Rows* last = forward_.run_layers(
        batch, [&](int layer) { taps_.tap_input(*pass_, layer, residual, rows); });
    if (last == nullptr) return;
    taps_.tap_output(*pass_, *last, logit_rows);
    backend_.project(*pass_, {.input = last,
                              .norm = &weights_->final_norm(),
                              .norm_epsilon = architecture_.norm_epsilon,
                              .weights = weights_->head.get(),
                              .output = logits_.get(),
                              .rows = logit_rows});
    if (architecture_.logit_cap > 0)
      backend_.soft_cap(*pass_, *logits_, logit_rows, architecture_.logit_cap);
  }

  /// The guesses that came true become the known rows of a pass that only advances states.
  void replay(int group, std::span<const Replay> replays) {
    constexpr std::array<TokenId, kMaxDraftDepth> kAnyTokens{};
    GroupBlocks blocks;
    blocks.fill({0, 0});
    replayed_.clear();
    std::vector<int> guesses;
    for (std::size_t first = 0; first < replays.size(); first = guesses.size()) {
      blocks[group] = {replays[first].state};
      while (guesses.size() < replays.size() &&
             replays[guesses.size()].state == replays[first].state) {
        guesses.push_back(replays[guesses.size()].guess);
      }
      // Any position but the first will do, which would start a new state.
      replayed_.add_sequence(blocks, 1, std::span(kAnyTokens).first(guesses.size() - first));
    }
    backend_.run(*pass_, replayed_, *picks_, [&] { forward_.replay(guesses); });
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
  Batch replayed_;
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
