#include "heads/mtp.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "heads/head_layers.h"
#include "heads/shortlist.h"
#include "model/forward.h"

namespace paceline {
namespace {

/// What comes before the layer. These are declared last, in this order.
struct Joint {
  explicit Joint(const Architecture& own)
      : token_norm{static_cast<int>(own.vectors.size()) - 2},
        state_norm{static_cast<int>(own.vectors.size()) - 1},
        matrix{static_cast<int>(own.matrices.size()) - 1} {}

  VectorId token_norm;
  VectorId state_norm;
  MatrixId matrix;
};

Architecture mtp_architecture(const Architecture& model) {
  // GGUF keeps it all as the layer after the model's last.
  const std::string layer = "blk." + std::to_string(model.layer_count()) + ".";
  const Stem stem{.layer_prefix = model.is_gguf ? "blk." : "mtp.layers.",
                  .first_layer = model.is_gguf ? model.layer_count() : 0,
                  .final_norm = {"mtp.norm.weight", layer + "nextn.shared_head_norm.weight"}};
  Architecture own(model, {&*model.prediction_layer, 1}, stem);
  Declarations declare(own, model.is_gguf ? layer + "nextn." : "mtp.", 0, 1);
  const int width = model.hidden_size;
  declare.norm({"pre_fc_norm_embedding.weight", "enorm.weight"}, width);
  declare.norm({"pre_fc_norm_hidden.weight", "hnorm.weight"}, width);
  declare.matrix({{{{"fc.weight", "eh_proj.weight"}, width}}}, 2 * width,
                 {.precision = MatrixSpec::Precision::at_least_q8});
  return own;
}

class Mtp final : public Head {
 public:
  Mtp(Backend& backend, std::shared_ptr<const Weights> weights, const Weights& target,
      KvType kv_type, const ModelLimits& limits)
      : backend_(backend),
        weights_(std::move(weights)),
        own_(weights_->architecture),
        joint_(own_),
        limits_(limits),
        embedding_(target.embedding),
        shortlist_(backend, target.head, own_.vocabulary),
        ranker_(backend),
        caches_(backend, CachePlan(backend, own_, limits.context, {.kv_type = kv_type}), limits),
        forward_(backend, *pass_, *weights_, caches_, limits),
        every_row_(limits.rows) {
    std::iota(every_row_.begin(), every_row_.end(), 0);
  }

  int vocabulary() const override { return own_.vocabulary; }
  int state_size() const override { return own_.hidden_size; }
  bool attends() const override { return true; }
  const ModelLimits& limits() const override { return limits_; }

  void expect(std::span<const std::span<const TokenId>> texts) override {
    shortlist_.choose(texts);
  }

  void start(const Batch& /*batch*/, std::span<float> features, std::span<float> states) override {
    std::ranges::copy(features, states.begin());
  }

  void forward(const Batch& batch, std::span<const float> states,
               std::span<float> next_states) override {
    backend_.write_rows(*states_, states);
    backend_.run(*pass_, batch, ranker_.picks(), [&] {
      join(batch.row_count());
      const Rows* last = forward_.run_layers(batch, [](int /*layer*/) {});
      if (last == nullptr) return;
      norm(*last, own_.final_norm, *states_, batch.logit_count());
      backend_.project(*pass_, {.input = states_.get(),
                                .weights = &shortlist_.head(),
                                .output = logits_.get(),
                                .rows = batch.logit_count()});
    });
    backend_.read_rows(*states_, next_states);
  }

  std::span<const Pick> rank(const Batch& batch, int count) override {
    return ranker_.rank(*logits_, batch.logit_count(), count, shortlist_.tokens());
  }

 private:
  /// The layer's input is made of the token and the state, each through its own norm.
  void join(int rows) {
    const int width = own_.hidden_size;
    const auto each = std::span(every_row_).first(rows);
    backend_.embed(*pass_, *embedding_, *embedded_);
    norm(*embedded_, joint_.token_norm, *embedded_, rows);
    norm(*states_, joint_.state_norm, *states_, rows);
    backend_.copy_columns(*pass_, {embedded_.get(), each, 0, joined_.get(), 0, width});
    backend_.copy_columns(*pass_, {states_.get(), each, 0, joined_.get(), width, width});
    backend_.project(*pass_, {.input = joined_.get(),
                              .weights = forward_[joint_.matrix].front().get(),
                              .output = &forward_.residual(),
                              .rows = rows});
  }

  void norm(const Rows& input, VectorId weights, Rows& output, int rows) {
    backend_.scale(*pass_, {.input = &input,
                            .norm = forward_[weights],
                            .norm_epsilon = own_.norm_epsilon,
                            .output = &output,
                            .rows = rows});
  }

  Backend& backend_;
  std::shared_ptr<const Weights> weights_;
  const Architecture& own_;
  Joint joint_;
  ModelLimits limits_;
  std::shared_ptr<Matrix> embedding_;
  Shortlist shortlist_;
  HeadRanker ranker_;
  CacheStores caches_;
  std::unique_ptr<Pass> pass_ = backend_.make_pass({limits_.rows, limits_.context});
  Forward forward_;
  std::vector<int> every_row_;
  std::unique_ptr<Rows> embedded_ = backend_.make_rows(limits_.rows, own_.hidden_size);
  std::unique_ptr<Rows> states_ = backend_.make_rows(limits_.rows, own_.hidden_size);
  std::unique_ptr<Rows> joined_ = backend_.make_rows(limits_.rows, 2 * own_.hidden_size);
  std::unique_ptr<Rows> logits_ =
      backend_.make_rows(limits_.logit_rows, static_cast<int>(shortlist_.tokens().size()));
};

}  // namespace

bool has_mtp(const Architecture& model, const Checkpoint& checkpoint) {
  if (!model.prediction_layer) return false;
  return checkpoint.find(mtp_architecture(model).matrices.back().layouts[0][0].name).has_value();
}

std::shared_ptr<const Weights> load_mtp(Backend& backend, const Architecture& model,
                                        const Checkpoint& checkpoint, WeightType type) {
  return std::make_shared<Weights>(
      load_weights(backend, mtp_architecture(model), checkpoint, type));
}

std::unique_ptr<Head> make_mtp(Backend& backend, std::shared_ptr<const Weights> weights,
                               const Weights& target, KvType kv_type, const ModelLimits& limits) {
  return std::make_unique<Mtp>(backend, std::move(weights), target, kv_type, limits);
}

}  // namespace paceline
