#include "model/decoder.h"

#include <cassert>
#include <cmath>

#include "backend/mask_edits.h"
#include "model/rope.h"

namespace paceline {
namespace {

KvShape kv_shape(const ModelConfig& config, KvType type, int blocks) {
  return {type, config.layers, config.kv_heads, config.head_size, blocks};
}

/// A pass's working rows. What the model does not need is null.
struct Activations {
  std::unique_ptr<Rows> residual;
  std::unique_ptr<Rows> qkv;
  std::unique_ptr<Rows> attended;
  std::unique_ptr<Rows> gated;
  std::unique_ptr<Rows> branch;  ///< What is normed or scaled before it joins the residual.
  std::unique_ptr<Rows> expert_scores;
  std::unique_ptr<Rows> expert_routed;
  std::unique_ptr<Rows> expert_gated;
  std::unique_ptr<Rows> last_residual;
  std::unique_ptr<Rows> last_attended;
  std::unique_ptr<Rows> logits;
};

using RowsMaker = FunctionRef<std::unique_ptr<Rows>(int capacity, int width)>;

Activations make_activations(const ModelConfig& config, const ModelLimits& limits, RowsMaker make) {
  const int rows = std::max(limits.rows, limits.logit_rows);
  const int query_width = config.query_heads * config.head_size;
  Activations all{.residual = make(rows, config.hidden_size),
                  .qkv = make(rows, query_width + 2 * config.kv_heads * config.head_size),
                  .attended = make(rows, query_width),
                  .gated = make(rows, config.mlp_size),
                  .last_residual = make(limits.logit_rows, config.hidden_size),
                  .last_attended = make(limits.logit_rows, query_width),
                  .logits = make(limits.logit_rows, config.vocabulary)};
  if (config.output_norms || config.residual_scale != 1)
    all.branch = make(rows, config.hidden_size);
  if (const ExpertConfig& experts = config.experts; experts.count > 0) {
    all.expert_scores = make(rows, experts.count);
    all.expert_routed = make(rows * experts.chosen, config.hidden_size);
    all.expert_gated = make(rows * experts.chosen, experts.mlp_size);
  }
  return all;
}

/// One kind of RoPE, and the pass's angles in it.
struct RopeTable {
  std::unique_ptr<Vector> frequencies;
  float magnitude;
  std::unique_ptr<Rows> rotations;
};

class Decoder final : public Model {
 public:
  Decoder(Backend& backend, std::shared_ptr<const Weights> weights, KvType kv_type,
          const ModelLimits& limits, FeatureStores features)
      : backend_(backend),
        weights_(std::move(weights)),
        config_(weights_->config),
        limits_(limits),
        kv_(backend.make_kv_store(kv_shape(config_, kv_type, limits.blocks_with_scratch()))),
        pass_(backend.make_pass({limits.rows, limits.context})),
        picks_(backend.make_picks()),
        rows_(make_activations(
            config_, limits,
            [&](int capacity, int width) { return backend.make_rows(capacity, width); })),
        taps_(backend, *weights_, limits, std::move(features)) {
    add_rope(config_.rope);
    if (config_.window_rope) add_rope(*config_.window_rope);
  }

  int vocabulary() const override { return config_.vocabulary; }
  const ModelLimits& limits() const override { return limits_; }

  void forward(const Batch& batch) override {
    assert(batch.row_count() <= limits_.rows && batch.logit_count() <= limits_.logit_rows);
    backend_.run(*pass_, batch, *picks_,
                 [&] { run_layers(batch.row_count(), batch.logit_count()); });
    taps_.store(batch);
  }

  void copy_kv(std::span<const SlotCopy> copies) override {
    backend_.copy_kv(*kv_, copies);
    taps_.copy(copies);
  }
  void draw(std::span<const Draw> draws) override {
    if (!backend_.draws_with_masks()) draws = mask_edits_.restate(draws, config_.vocabulary);
    backend_.draw(*rows_.logits, draws, *picks_);
  }
  std::span<const Pick> read() override { return backend_.read(*picks_); }

 private:
  void add_rope(const RopeConfig& rope) {
    const int size = config_.head_size - config_.unrotated_size;
    ropes_.push_back({backend_.load_vector(rope_frequencies(rope, size, limits_.context)),
                      static_cast<float>(rope.magnitude), backend_.make_rows(limits_.rows, size)});
  }

  void run_layers(int rows, int logit_rows) {
    embed(rows);
    const int last = config_.layers - 1;
    for (int layer = 0; layer < last; ++layer) {
      attend(layer, rows);
      update_residual(layer, *rows_.attended, *rows_.residual, rows);
    }

    // Once the last keys and values are stored, only the rows that want logits go on.
    attend(last, rows);
    if (logit_rows == 0) return;
    backend_.gather_logit_rows(*pass_, *rows_.residual, *rows_.last_residual);
    backend_.gather_logit_rows(*pass_, *rows_.attended, *rows_.last_attended);
    update_residual(last, *rows_.last_attended, *rows_.last_residual, logit_rows);
    taps_.tap_output(*pass_, *rows_.last_residual, logit_rows);
    project_normed(*rows_.last_residual, *weights_->final_norm, *weights_->head, nullptr,
                   *rows_.logits, logit_rows);
  }

  void embed(int rows) {
    backend_.embed(*pass_, *weights_->embedding, *rows_.residual);
    const float root = std::sqrt(static_cast<float>(config_.hidden_size));
    scale(*rows_.residual, config_.embedding_scale * (config_.scaled_embeddings ? root : 1), rows);
    for (const RopeTable& rope : ropes_) {
      backend_.rotations(*pass_, *rope.frequencies, *rope.rotations);
      scale(*rope.rotations, rope.magnitude, rows);
    }
  }

  void attend(int layer, int rows) {
    taps_.tap_input(*pass_, layer, *rows_.residual, rows);
    const LayerWeights& weights = weights_->layers[layer];
    project_normed(*rows_.residual, *weights.attention_norm, *weights.qkv, weights.qkv_bias.get(),
                   *rows_.qkv, rows);
    const bool windowed = config_.has_window(layer);
    const RopeTable& rope = windowed ? ropes_.back() : ropes_.front();
    backend_.attend(
        *pass_,
        {.qkv = rows_.qkv.get(),
         .rotations = config_.unrotated_layers.contains(layer) ? nullptr : rope.rotations.get(),
         .kv = kv_.get(),
         .layer = layer,
         .query_heads = config_.query_heads,
         .scale =
             config_.attention_scale.value_or(1 / std::sqrt(static_cast<float>(config_.head_size))),
         .output = rows_.attended.get(),
         .window =
             windowed && config_.sliding_window < limits_.context ? config_.sliding_window : 0,
         .query_norm = weights.query_norm.get(),
         .key_norm = weights.key_norm.get(),
         .norm_epsilon = config_.norm_epsilon});
  }

  void update_residual(int layer, const Rows& attended, Rows& residual, int rows) {
    const LayerWeights& weights = weights_->layers[layer];
    project_onto(attended, *weights.attention_output, weights.attention_output_bias.get(),
                 weights.attention_output_norm.get(), residual, rows);
    if (weights.router) return mix_experts(weights, residual, rows);
    project_normed(residual, *weights.mlp_norm, *weights.gate_up, weights.gate_up_bias.get(),
                   *rows_.gated, rows);
    project_onto(*rows_.gated, *weights.down, weights.down_bias.get(),
                 weights.mlp_output_norm.get(), residual, rows);
  }

  void mix_experts(const LayerWeights& weights, Rows& residual, int rows) {
    assert(!rows_.branch && !config_.mlp_bias);
    project_normed(residual, *weights.mlp_norm, *weights.router, nullptr, *rows_.expert_scores,
                   rows);
    backend_.mix_experts(*pass_, {.input = &residual,
                                  .norm = weights.mlp_norm.get(),
                                  .norm_epsilon = config_.norm_epsilon,
                                  .scores = rows_.expert_scores.get(),
                                  .experts = weights.experts,
                                  .chosen = config_.experts.chosen,
                                  .normalised = config_.experts.normalised,
                                  .gate = gate(),
                                  .routed = rows_.expert_routed.get(),
                                  .gated = rows_.expert_gated.get(),
                                  .output = &residual,
                                  .rows = rows});
  }

  void project_normed(const Rows& input, const Vector& norm, const Matrix& weights,
                      const Vector* bias, Rows& output, int rows) {
    backend_.project(*pass_, {.input = &input,
                              .norm = &norm,
                              .norm_epsilon = config_.norm_epsilon,
                              .weights = &weights,
                              .output = &output,
                              .rows = rows,
                              .bias = bias,
                              .gate = gate()});
  }

  /// residual += residual_scale * output_norm(weights x input + bias).
  void project_onto(const Rows& input, const Matrix& weights, const Vector* bias,
                    const Vector* output_norm, Rows& residual, int rows) {
    Rows* const branch = rows_.branch.get();
    backend_.project(*pass_, {.input = &input,
                              .weights = &weights,
                              .output = branch != nullptr ? branch : &residual,
                              .accumulate = branch == nullptr,
                              .rows = rows,
                              .bias = bias});
    if (branch == nullptr) return;
    backend_.scale(*pass_, {.input = branch,
                            .norm = output_norm,
                            .norm_epsilon = config_.norm_epsilon,
                            .factor = config_.residual_scale,
                            .output = &residual,
                            .accumulate = true,
                            .rows = rows});
  }

  void scale(Rows& values, float factor, int rows) {
    if (factor == 1) return;
    backend_.scale(*pass_, {.input = &values, .factor = factor, .output = &values, .rows = rows});
  }

  Gate gate() const { return config_.activation == Activation::silu ? Gate::silu : Gate::gelu; }

  Backend& backend_;
  std::shared_ptr<const Weights> weights_;
  const ModelConfig& config_;
  ModelLimits limits_;
  std::unique_ptr<KvStore> kv_;
  std::unique_ptr<Pass> pass_;
  std::unique_ptr<Picks> picks_;
  MaskEdits mask_edits_;
  Activations rows_;
  FeatureTaps taps_;
  std::vector<RopeTable> ropes_;  ///< The last is for the layers with a window.
};

}  // namespace

std::size_t kv_block_bytes(const Backend& backend, const ModelConfig& config, KvType type) {
  return backend.kv_bytes(kv_shape(config, type, 1));
}

std::size_t activation_bytes(const ModelConfig& config, const ModelLimits& limits) {
  std::size_t bytes = 0;
  make_activations(config, limits, [&](int capacity, int width) {
    bytes += sizeof(float) * capacity * width;
    return std::unique_ptr<Rows>();
  });
  return bytes;
}

std::unique_ptr<Model> make_decoder(Backend& backend, std::shared_ptr<const Weights> weights,
                                    KvType kv_type, const ModelLimits& limits,
                                    FeatureStores features) {
  return std::make_unique<Decoder>(backend, std::move(weights), kv_type, limits,
                                   std::move(features));
}

}  // namespace paceline
