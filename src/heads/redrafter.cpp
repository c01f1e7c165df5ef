// ReDrafter (arXiv 2403.09919). A state is the target's last hidden state, which stays fixed during
// a draft, and then a recurrent memory of the tokens since.

#include <algorithm>
#include <cmath>
#include <optional>

#include "heads/head_layers.h"

namespace paceline {
namespace {

float silu(float x) { return x / (1 + std::exp(-x)); }

class ReDrafter final : public Head {
 public:
  explicit ReDrafter(const HeadParts& parts)
      : backend_(parts.backend),
        config_(std::get<ReDrafterConfig>(parts.files.config)),
        width_(config_.hidden_size),
        vocabulary_(parts.target.architecture.vocabulary),
        // Every row has logits, as there is nothing else for a row to do.
        limits_{.rows = parts.limits.logit_rows, .logit_rows = parts.limits.logit_rows},
        embedding_(parts.target.embedding),
        tokens_(parts.files.tokens),
        ranker_(backend_),
        logits_(load_logits(parts)) {
    const HeadLoader loader(parts);
    const auto dense = [&](const std::string& name, int outputs, int inputs, bool biased = true) {
      return Dense(backend_, parts.files.tensors.require(name + ".weight", {outputs, inputs}),
                   parts.type, limits_.rows,
                   biased ? loader.vector(name + ".bias", outputs) : nullptr);
    };
    const int width = config_.hidden_size;
    const int exit = config_.exit_size;
    if (config_.recurrent) {
      from_token_.emplace(dense("rnn_w", width, width, false));
      from_memory_.emplace(dense("rnn_u", width, width));
    }
    if (exit != 2 * width) to_exit_.emplace(dense("input_proj", exit, 2 * width));
    for (int i = 0; i < config_.layers; ++i)
      blocks_.push_back(dense("lm_head." + std::to_string(i) + ".linear", exit, exit));
  }

  int vocabulary() const override { return vocabulary_; }
  int state_size() const override { return 2 * config_.hidden_size; }
  bool attends() const override { return false; }
  const ModelLimits& limits() const override { return limits_; }

  void start(const Batch& batch, std::span<float> features, std::span<float> states) override {
    std::ranges::fill(states, 0);
    for (int row = 0; row < batch.row_count(); ++row)
      std::copy_n(&features[row * width_], width_, &states[row * width_ * 2]);
  }

  void forward(const Batch& batch, std::span<const float> states,
               std::span<float> next_states) override {
    std::ranges::copy(states, next_states.begin());
    remember_tokens(batch, next_states);

    values_.assign(next_states.begin(), next_states.end());
    if (to_exit_) {
      values_.resize(batch.rows().size() * config_.exit_size);
      to_exit_->apply(batch, next_states, values_);
    }
    branch_.resize(values_.size());
    for (Dense& block : blocks_) {
      block.apply(batch, values_, branch_);
      for (std::size_t i = 0; i < values_.size(); ++i) values_[i] += silu(branch_[i]);
    }
    logits_.run(batch, values_);
  }

  std::span<const Pick> rank(const Batch& batch, int count) override {
    return ranker_.rank(logits_.output(), batch.logit_count(), count, tokens_);
  }

 private:
  /// Only the rows of the tokens worth guessing are kept: whole, it costs more than the target's.
  Dense load_logits(const HeadParts& parts) const {
    HeadLoader loader(parts);
    const TensorView whole =
        parts.files.tensors.require("lm_head." + std::to_string(config_.layers) + ".weight",
                                    {config_.vocabulary, config_.exit_size});
    return {backend_, loader.rows(whole, parts.files.tokens), parts.type, limits_.rows};
  }

  void remember_tokens(const Batch& batch, std::span<float> states) {
    const auto memory_of = [&](int row) { return &states[(2 * row + 1) * width_]; };
    values_.resize(states.size() / 2);
    branch_.resize(values_.size());
    backend_.run(*pass_, batch, ranker_.picks(),
                 [&] { backend_.embed(*pass_, *embedding_, *embedded_); });
    backend_.read_rows(*embedded_, values_);
    for (int row = 0; row < batch.row_count(); ++row)
      std::copy_n(memory_of(row), width_, &branch_[row * width_]);

    if (from_token_) from_token_->apply(batch, values_, values_);
    if (from_memory_) from_memory_->apply(batch, branch_, branch_);
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const float sum = values_[i] + branch_[i];
      values_[i] = config_.recurrent ? silu(sum) : sum;
    }
    for (int row = 0; row < batch.row_count(); ++row)
      std::copy_n(&values_[row * width_], width_, memory_of(row));
  }

  Backend& backend_;
  ReDrafterConfig config_;
  std::size_t width_;
  int vocabulary_;
  ModelLimits limits_;
  std::shared_ptr<Matrix> embedding_;
  std::vector<TokenId> tokens_;
  HeadRanker ranker_;
  Dense logits_;
  std::optional<Dense> from_token_;
  std::optional<Dense> from_memory_;
  std::optional<Dense> to_exit_;
  std::vector<Dense> blocks_;
  std::unique_ptr<Pass> pass_ = backend_.make_pass({limits_.rows, 1});
  std::unique_ptr<Rows> embedded_ = backend_.make_rows(limits_.rows, config_.hidden_size);
  std::vector<float> values_;
  std::vector<float> branch_;
};

}  // namespace

std::unique_ptr<Head> make_redrafter(const HeadParts& parts) {
  return std::make_unique<ReDrafter>(parts);
}

}  // namespace paceline
