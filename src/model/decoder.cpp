#include "model/decoder.h"

#include <cassert>
#include <cmath>

#include "base/numbers.h"
#include "model/rope.h"

namespace paceline {
namespace {

KvShape kv_shape(const ModelConfig& config, KvType type, int blocks) {
  return {type, config.layers, config.kv_heads, config.head_size, blocks};
}

int scratch_blocks(const ModelLimits& limits) { return divide_up(limits.rows, kBlockTokens); }

class Decoder final : public Model {
 public:
  Decoder(Backend& backend, std::shared_ptr<const Weights> weights, KvType kv_type,
          const ModelLimits& limits)
      : backend_(backend),
        weights_(std::move(weights)),
        config_(weights_->config),
        limits_(limits),
        frequencies_(backend.load_vector(rope_frequencies(config_.rope, config_.head_size))),
        kv_(backend.make_kv_store(
            kv_shape(config_, kv_type, limits.pool_blocks + scratch_blocks(limits)))),
        pass_(backend.make_pass({limits.rows, limits.context})),
        picks_(backend.make_picks()),
        rotations_(backend.make_rows(limits.rows, config_.head_size)),
        residual_(backend.make_rows(limits.rows, config_.hidden_size)),
        qkv_(backend.make_rows(limits.rows,
                               query_width() + 2 * config_.kv_heads * config_.head_size)),
        attended_(backend.make_rows(limits.rows, query_width())),
        gated_(backend.make_rows(std::max(limits.rows, limits.logit_rows), config_.mlp_size)),
        last_residual_(backend.make_rows(limits.logit_rows, config_.hidden_size)),
        last_attended_(backend.make_rows(limits.logit_rows, query_width())),
        logits_(backend.make_rows(limits.logit_rows, config_.vocabulary)) {}

  int vocabulary() const override { return config_.vocabulary; }
  const ModelLimits& limits() const override { return limits_; }

  void forward(const Batch& batch) override {
    assert(batch.row_count() <= limits_.rows && batch.logit_count() <= limits_.logit_rows);
    backend_.run(*pass_, batch, *picks_,
                 [&] { run_layers(batch.row_count(), batch.logit_count()); });
  }

  void copy_kv(std::span<const SlotCopy> copies) override { backend_.copy_kv(*kv_, copies); }
  void draw(std::span<const Draw> draws) override { backend_.draw(*logits_, draws, *picks_); }
  std::span<const Pick> read() override { return backend_.read(*picks_); }

 private:
  int query_width() const { return config_.query_heads * config_.head_size; }

  void run_layers(int rows, int logit_rows) {
    backend_.embed(*pass_, *weights_->embedding, *residual_);
    backend_.rotations(*pass_, *frequencies_, *rotations_);
    const int last = config_.layers - 1;
    for (int layer = 0; layer < last; ++layer) {
      attend(layer, rows);
      update_residual(layer, *attended_, *residual_, rows);
    }

    // Once the last keys and values are stored, only the rows that want logits go on.
    attend(last, rows);
    if (logit_rows == 0) return;
    backend_.gather_logit_rows(*pass_, *residual_, *last_residual_);
    backend_.gather_logit_rows(*pass_, *attended_, *last_attended_);
    update_residual(last, *last_attended_, *last_residual_, logit_rows);
    project_normed(*last_residual_, *weights_->final_norm, *weights_->head, *logits_, logit_rows);
  }

  void attend(int layer, int rows) {
    const LayerWeights& weights = weights_->layers[layer];
    project_normed(*residual_, *weights.attention_norm, *weights.qkv, *qkv_, rows);
    backend_.attend(*pass_, {.qkv = qkv_.get(),
                             .rotations = rotations_.get(),
                             .kv = kv_.get(),
                             .layer = layer,
                             .query_heads = config_.query_heads,
                             .scale = 1 / std::sqrt(static_cast<float>(config_.head_size)),
                             .output = attended_.get()});
  }

  void update_residual(int layer, const Rows& attended, Rows& residual, int rows) {
    const LayerWeights& weights = weights_->layers[layer];
    project_onto(attended, *weights.attention_output, residual, rows);
    project_normed(residual, *weights.mlp_norm, *weights.gate_up, *gated_, rows);
    project_onto(*gated_, *weights.down, residual, rows);
  }

  void project_normed(const Rows& input, const Vector& norm, const Matrix& weights, Rows& output,
                      int rows) {
    backend_.project(*pass_, {.input = &input,
                              .norm = &norm,
                              .norm_epsilon = config_.norm_epsilon,
                              .weights = &weights,
                              .output = &output,
                              .rows = rows});
  }

  void project_onto(const Rows& input, const Matrix& weights, Rows& residual, int rows) {
    backend_.project(*pass_, {.input = &input,
                              .weights = &weights,
                              .output = &residual,
                              .accumulate = true,
                              .rows = rows});
  }

  Backend& backend_;
  std::shared_ptr<const Weights> weights_;
  const ModelConfig& config_;
  ModelLimits limits_;
  std::unique_ptr<Vector> frequencies_;
  std::unique_ptr<KvStore> kv_;
  std::unique_ptr<Pass> pass_;
  std::unique_ptr<Picks> picks_;

  std::unique_ptr<Rows> rotations_;
  std::unique_ptr<Rows> residual_;
  std::unique_ptr<Rows> qkv_;
  std::unique_ptr<Rows> attended_;
  std::unique_ptr<Rows> gated_;
  std::unique_ptr<Rows> last_residual_;
  std::unique_ptr<Rows> last_attended_;
  std::unique_ptr<Rows> logits_;
};

}  // namespace

std::size_t kv_block_bytes(const Backend& backend, const ModelConfig& config, KvType type) {
  return backend.kv_bytes(kv_shape(config, type, 1));
}

std::unique_ptr<Model> make_decoder(Backend& backend, std::shared_ptr<const Weights> weights,
                                    KvType kv_type, const ModelLimits& limits) {
  return std::make_unique<Decoder>(backend, std::move(weights), kv_type, limits);
}

}  // namespace paceline
