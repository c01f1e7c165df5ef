// ReDrafter (arXiv 2403.09919). A state is the target's last hidden state, which stays fixed during
// a draft, and then a recurrent memory of the tokens since.

#include <algorithm>
#include <cmath>
#include <optional>

#include "formats/safetensors.h"
#include "formats/size_limits.h"
#include "heads/head_output.h"
#include "heads/head_reader.h"

namespace paceline::heads::redrafter {
namespace {

struct Config {
  int vocabulary = 0;
  int hidden_size = 0;
  int exit_size = 0;
  int layers = 0;
  bool recurrent = true;  ///< If not, its state is the sum of the guesses' embeddings.
};

float silu(float x) { return x / (1 + std::exp(-x)); }

class ReDrafter final : public Head {
 public:
  ReDrafter(const HeadParts& parts, const Config& config)
      : backend_(parts.backend),
        config_(config),
        width_(config_.hidden_size),
        vocabulary_(parts.target.architecture.vocabulary),
        // Every row has logits, as there is nothing else for a row to do.
        limits_{.rows = parts.limits.logit_rows, .logit_rows = parts.limits.logit_rows},
        embedding_(parts.target.embedding),
        output_(load_output(parts)) {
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

  void expect(std::span<const std::span<const TokenId>> texts) override { output_.expect(texts); }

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
    backend_.write_rows(*exits_, values_);
    steps_.run(batch, {"score"},
               [&] { output_.score(steps_, *exits_, nullptr, batch.row_count()); });
  }

  std::span<const Pick> rank(const Batch& batch, int count) override {
    return output_.rank(batch.logit_count(), count);
  }

 private:
  /// Only the rows of the tokens worth guessing are kept: whole, it costs more than the target's.
  HeadOutput load_output(const HeadParts& parts) const {
    HeadLoader loader(parts);
    const TensorView whole =
        parts.files.tensors.require("lm_head." + std::to_string(config_.layers) + ".weight",
                                    {config_.vocabulary, config_.exit_size});
    return {parts, loader.rows(whole, parts.files.tokens), limits_.rows};
  }

  void remember_tokens(const Batch& batch, std::span<float> states) {
    const auto memory_of = [&](int row) { return &states[(2 * row + 1) * width_]; };
    values_.resize(states.size() / 2);
    branch_.resize(values_.size());
    steps_.run(batch, {"embed"}, [&] { backend_.embed(steps_.pass(), *embedding_, *embedded_); });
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
  Config config_;
  std::size_t width_;
  int vocabulary_;
  ModelLimits limits_;
  std::shared_ptr<Matrix> embedding_;
  HeadOutput output_;
  std::optional<Dense> from_token_;
  std::optional<Dense> from_memory_;
  std::optional<Dense> to_exit_;
  std::vector<Dense> blocks_;
  HeadSteps steps_{backend_, {limits_.rows, 1}, 0};
  std::unique_ptr<Rows> exits_ = backend_.make_rows(limits_.rows, config_.exit_size);
  std::unique_ptr<Rows> embedded_ = backend_.make_rows(limits_.rows, config_.hidden_size);
  std::vector<float> values_;
  std::vector<float> branch_;
};

bool recognises(const JsonFields& fields) {
  return fields.string("model_type") == "recurrent_drafting_drafter";
}

void read(const HeadReader& reader) {
  const Config config{.vocabulary = reader.size("vocab_size", 1, kMaxTokens),
                      .hidden_size = reader.size("hidden_size", 1, kMaxWidth),
                      .exit_size = reader.size("exit_dim", 1, kMaxWidth),
                      .layers = reader.size("num_draft_layers", 0, kMaxCount),
                      .recurrent = reader.flag("rnn")};
  reader.check_width(config.hidden_size);
  reader.check_vocabulary(config.vocabulary);
  const std::filesystem::path list = reader.folder / kDraftVocabularyFile;
  if (const auto ids =
          path_exists(list) ? SafetensorsFile(list).find_integers("ids") : std::nullopt) {
    for (const std::int64_t id : *ids) reader.add_token(id, config.vocabulary);
  } else {
    reader.add_every_token(config.vocabulary);
  }
  reader.head.feature_layers = {reader.target.layer_count()};
  reader.head.make = [config](const HeadParts& parts) {
    return std::make_unique<ReDrafter>(parts, config);
  };
}

}  // namespace

HeadKind kind() { return {recognises, read}; }

}  // namespace paceline::heads::redrafter
