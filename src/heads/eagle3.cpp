// EAGLE-3 (arXiv 2503.01840): one decoder layer, whose attention reads a token beside a state.

#include <cmath>
#include <numeric>

#include "heads/head_layers.h"
#include "model/rope.h"

namespace paceline {
namespace {

/// An RMS norm of each run of `run` values. `weights` covers a whole row, or is empty for no norm.
void norm_runs(std::span<float> rows, std::span<const float> weights, int run, float epsilon) {
  if (weights.empty()) return;
  for (std::size_t first = 0; first < rows.size(); first += run) {
    const std::span<float> values = rows.subspan(first, run);
    const float squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0F);
    const float factor = 1 / std::sqrt(squares / static_cast<float>(run) + epsilon);
    const std::span<const float> own = weights.subspan(first % weights.size());
    for (int i = 0; i < run; ++i) values[i] *= factor * own[i];
  }
}

struct Eagle3Weights {
  std::vector<float> whole_feature_norm;
  std::vector<float> each_feature_norm;
  std::shared_ptr<Matrix> embedding;
  std::unique_ptr<Vector> token_norm;
  std::unique_ptr<Vector> state_norm;
  // The two halves of the inputs have their own norms, so each has its own matrix.
  std::unique_ptr<Matrix> token_qkv;
  std::unique_ptr<Matrix> state_qkv;
  std::unique_ptr<Matrix> attention_output;
  std::unique_ptr<Vector> mlp_norm;
  std::unique_ptr<Matrix> gate_up;
  std::unique_ptr<Matrix> down;
  std::unique_ptr<Vector> final_norm;
  std::unique_ptr<Matrix> logits;
};

Eagle3Weights load_eagle3(const HeadParts& parts, const Eagle3Config& config) {
  HeadLoader loader(parts);
  const TensorSource& tensors = parts.files.tensors;
  const Transformer& block = config.block;
  const int width = block.outline.hidden_size;
  const int queries = block.attention.query_heads * block.attention.head_size;
  const int keys = block.attention.kv_heads * block.attention.head_size;
  const auto matrix = [&](const char* name, int outputs, int inputs) {
    return tensors.require(config.block_prefix + name + ".weight", {outputs, inputs});
  };
  const auto norm = [&](const char* name) {
    return loader.vector(config.block_prefix + name + ".weight", width);
  };
  const auto qkv_from = [&](int column) {
    const auto half = [&](const char* name, int outputs) {
      return loader.columns(matrix(name, outputs, 2 * width), column, width);
    };
    return loader.matrix({half("self_attn.q_proj", queries), half("self_attn.k_proj", keys),
                          half("self_attn.v_proj", keys)});
  };

  Eagle3Weights weights;
  weights.embedding = parts.files.tensors.contains("embed_tokens.weight")
                          ? loader.matrix({tensors.require("embed_tokens.weight",
                                                           {block.outline.vocabulary, width})})
                          : parts.target.embedding;
  weights.token_norm = norm("input_layernorm");
  weights.state_norm = norm("hidden_norm");
  weights.token_qkv = qkv_from(0);
  weights.state_qkv = qkv_from(width);
  weights.attention_output = loader.matrix({matrix("self_attn.o_proj", width, queries)});
  weights.mlp_norm = norm("post_attention_layernorm");
  weights.gate_up = loader.matrix({matrix("mlp.gate_proj", block.mlp.size, width),
                                   matrix("mlp.up_proj", block.mlp.size, width)},
                                  Fusion::gated);
  weights.down = loader.matrix({matrix("mlp.down_proj", width, block.mlp.size)});
  weights.final_norm = loader.vector("norm.weight", width);
  weights.logits =
      loader.matrix({tensors.require("lm_head.weight", {std::ssize(parts.files.tokens), width})});

  const int feature_size = parts.target.architecture.hidden_size;
  const int features = static_cast<int>(parts.files.feature_layers.size());
  if (config.norm_before_fc)
    weights.whole_feature_norm = loader.floats("input_norm.weight", features * feature_size);
  for (int i = 0; config.fc_norm && i < features; ++i) {
    const auto part = loader.floats("fc_norm." + std::to_string(i) + ".weight", feature_size);
    weights.each_feature_norm.insert(weights.each_feature_norm.end(), part.begin(), part.end());
  }
  return weights;
}

Dense load_fc(const HeadParts& parts, int width) {
  const auto inputs =
      std::ssize(parts.files.feature_layers) * parts.target.architecture.hidden_size;
  // The features' few huge channels would magnify the errors of 4 bits.
  const WeightType type = parts.type == WeightType::q4 ? WeightType::q8 : parts.type;
  return {parts.backend, parts.files.tensors.require("fc.weight", {width, inputs}), type,
          parts.limits.rows};
}

class Eagle3 final : public Head {
 public:
  explicit Eagle3(const HeadParts& parts)
      : backend_(parts.backend),
        config_(std::get<Eagle3Config>(parts.files.config)),
        limits_(parts.limits),
        feature_size_(parts.target.architecture.hidden_size),
        weights_(load_eagle3(parts, config_)),
        vocabulary_(weights_.embedding == parts.target.embedding
                        ? parts.target.architecture.vocabulary
                        : block_.vocabulary),
        fc_(load_fc(parts, block_.hidden_size)),
        tokens_(parts.files.tokens),
        ranker_(backend_),
        kv_(backend_.make_kv_store({parts.kv_type, 1, attention_.kv_heads, attention_.head_size,
                                    limits_.pool_blocks + limits_.scratch_blocks()})),
        logits_(
            backend_.make_rows(limits_.logit_rows, static_cast<int>(parts.files.tokens.size()))) {}

  int vocabulary() const override { return vocabulary_; }
  int state_size() const override { return block_.hidden_size; }
  bool attends() const override { return true; }
  const ModelLimits& limits() const override { return limits_; }

  void start(const Batch& batch, std::span<float> features, std::span<float> states) override {
    norm_runs(features, weights_.whole_feature_norm,
              static_cast<int>(weights_.whole_feature_norm.size()), block_.norm_epsilon);
    norm_runs(features, weights_.each_feature_norm, feature_size_, block_.norm_epsilon);
    fc_.apply(batch, features, states);
  }

  void forward(const Batch& batch, std::span<const float> states,
               std::span<float> next_states) override {
    backend_.write_rows(*states_, states);
    backend_.run(*pass_, batch, ranker_.picks(), [&] {
      attend(batch.row_count());
      if (batch.logit_count() > 0) finish(batch.logit_count());
    });
    backend_.read_rows(*residual_, next_states);
  }

  std::span<const Pick> rank(const Batch& batch, int count) override {
    return ranker_.rank(*logits_, batch.logit_count(), count, tokens_);
  }

 private:
  static constexpr bool kAdd = true;

  void attend(int rows) {
    backend_.embed(*pass_, *weights_.embedding, *embedded_);
    backend_.rotations(*pass_, *frequencies_, *rotations_);
    if (attention_.rope->magnitude != 1)
      scale(*rotations_, nullptr, static_cast<float>(attention_.rope->magnitude), rows);
    project(*embedded_, weights_.token_norm.get(), *weights_.token_qkv, *qkv_, rows);
    project(*states_, weights_.state_norm.get(), *weights_.state_qkv, *qkv_, rows, kAdd);
    const KvWrite write{{qkv_.get(), attention_.query_heads, rotations_.get()}, {kv_.get()}};
    backend_.attend(*pass_, {.queries = {qkv_.get(), 0, rotations_.get()},
                             .query_heads = attention_.query_heads,
                             .cache = write.cache,
                             .scale = 1 / std::sqrt(static_cast<float>(attention_.head_size)),
                             .window = attention_.window,
                             .output = attended_.get(),
                             .write = &write});
  }

  /// The rest of the layer, which only the logit rows need.
  void finish(int rows) {
    backend_.gather_logit_rows(*pass_, *states_, *residual_);
    backend_.gather_logit_rows(*pass_, *attended_, *last_attended_);
    if (config_.norm_before_residual) scale(*residual_, weights_.state_norm.get(), 1, rows);
    project(*last_attended_, nullptr, *weights_.attention_output, *residual_, rows, kAdd);
    project(*residual_, weights_.mlp_norm.get(), *weights_.gate_up, *gated_, rows);
    project(*gated_, nullptr, *weights_.down, *residual_, rows, kAdd);
    project(*residual_, weights_.final_norm.get(), *weights_.logits, *logits_, rows);
    if (config_.norm_output) scale(*residual_, weights_.final_norm.get(), 1, rows);
  }

  void project(const Rows& input, const Vector* norm, const Matrix& weights, Rows& output, int rows,
               bool accumulate = false) {
    backend_.project(*pass_,
                     {&input, norm, block_.norm_epsilon, &weights, &output, accumulate, rows});
  }

  void scale(Rows& values, const Vector* norm, float factor, int rows) {
    backend_.scale(*pass_, {.input = &values,
                            .norm = norm,
                            .norm_epsilon = block_.norm_epsilon,
                            .factor = factor,
                            .output = &values,
                            .rows = rows});
  }

  Backend& backend_;
  Eagle3Config config_;
  const Outline& block_ = config_.block.outline;
  const AttentionSpec& attention_ = config_.block.attention;
  ModelLimits limits_;
  int feature_size_;
  Eagle3Weights weights_;
  int vocabulary_;
  Dense fc_;
  std::vector<TokenId> tokens_;
  HeadRanker ranker_;
  std::unique_ptr<KvStore> kv_;
  std::unique_ptr<Pass> pass_ = backend_.make_pass({limits_.rows, limits_.context});
  std::unique_ptr<Vector> frequencies_ =
      backend_.load_vector(rope_frequencies(*attention_.rope, limits_.context));

  int query_size_ = attention_.query_heads * attention_.head_size;
  std::unique_ptr<Rows> rotations_ = backend_.make_rows(limits_.rows, attention_.rope->size);
  std::unique_ptr<Rows> embedded_ = backend_.make_rows(limits_.rows, block_.hidden_size);
  std::unique_ptr<Rows> states_ = backend_.make_rows(limits_.rows, block_.hidden_size);
  std::unique_ptr<Rows> qkv_ = backend_.make_rows(
      limits_.rows, query_size_ + 2 * attention_.kv_heads * attention_.head_size);
  std::unique_ptr<Rows> attended_ = backend_.make_rows(limits_.rows, query_size_);
  std::unique_ptr<Rows> last_attended_ = backend_.make_rows(limits_.logit_rows, query_size_);
  std::unique_ptr<Rows> residual_ = backend_.make_rows(limits_.logit_rows, block_.hidden_size);
  std::unique_ptr<Rows> gated_ = backend_.make_rows(limits_.logit_rows, config_.block.mlp.size);
  std::unique_ptr<Rows> logits_;
};

}  // namespace

std::unique_ptr<Head> make_eagle3(const HeadParts& parts) {
  return std::make_unique<Eagle3>(parts);
}

}  // namespace paceline
