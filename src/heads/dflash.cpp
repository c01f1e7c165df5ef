// DFlash drafts a whole block in one pass. The block is the last token and then
// masks, and each of its layers also attends to keys and values made from the target's features.

#include <algorithm>
#include <limits>

#include "formats/size_limits.h"
#include "heads/head_output.h"
#include "heads/head_reader.h"

namespace paceline::heads::dflash {
namespace {

constexpr int kRanks = 32;      ///< That are kept for each place in a block.
constexpr int kBlockRows = 64;  ///< Of all the blocks in a pass.

struct Config {
  Transformer model;
  int block_size = 0;
  TokenId mask = 0;
  int first_guess = 1;  ///< The first row of a block that has logits.
  bool causal_windows = true;
  float embedding_scale = 1;

  int guesses() const { return block_size - first_guess; }
};

struct Layer {
  Layer(HeadLoader& loader, const Config& config, int index) {
    const AttentionSpec spec = config.model.attention_in(index);
    const std::string prefix = "layers." + std::to_string(index) + ".";
    const std::string own = prefix + "self_attn.";
    const int width = config.model.outline.hidden_size;
    const int queries = spec.query_heads * spec.head_size;
    const int keys = spec.kv_heads * spec.head_size;
    is_causal = spec.window > 0 && config.causal_windows;
    // Otherwise every row attends as the block's last, and the window is counted from its first.
    window = is_causal || spec.window == 0 ? spec.window : spec.window + config.block_size;
    norm = loader.vector(prefix + "input_layernorm.weight", width);
    to_queries = loader.affine({{own + "q_proj", queries}}, width);
    to_keys_and_values = loader.affine({{own + "k_proj", keys}, {own + "v_proj", keys}}, width);
    query_norm = loader.vector(own + "q_norm.weight", spec.head_size);
    key_norm = loader.vector(own + "k_norm.weight", spec.head_size);
    output = loader.affine({{own + "o_proj", width}}, queries);
    mlp_norm = loader.vector(prefix + "post_attention_layernorm.weight", width);
    mlp = loader.mlp(prefix + "mlp.", width, config.model.mlp);
  }

  bool is_causal = false;
  int window = 0;
  std::unique_ptr<Vector> norm;
  Affine to_queries;
  Affine to_keys_and_values;
  std::unique_ptr<Vector> query_norm;
  std::unique_ptr<Vector> key_norm;
  Affine output;
  std::unique_ptr<Vector> mlp_norm;
  HeadMlp mlp;
};

/// A true token's state is its features after `fc`. The state that a root gives lists the best
/// tokens for every place of its block, and guesses only hand that on.
class DFlash final : public Head {
 public:
  DFlash(const HeadParts& parts, Config config)
      : backend_(parts.backend),
        config_(std::move(config)),
        limits_(parts.limits),
        vocabulary_(parts.target.architecture.vocabulary),
        embedding_(parts.target.embedding),
        fc_(feature_projection(parts, width_)),
        output_(parts, width_, kBlockRows),
        kv_(backend_.make_kv_store({parts.kv_type, config_.model.layers, attention_.kv_heads,
                                    attention_.head_size, stored_blocks_})) {
    HeadLoader loader(parts);
    context_norm_ = loader.vector("hidden_norm.weight", width_);
    final_norm_ = loader.vector("norm.weight", width_);
    for (int index = 0; index < config_.model.layers; ++index)
      layers_.emplace_back(loader, config_, index);
  }

  int vocabulary() const override { return vocabulary_; }
  int state_size() const override { return std::max(width_, 2 * kRanks * config_.guesses()); }
  bool attends() const override { return true; }
  int block_depth() const override { return config_.guesses(); }
  const ModelLimits& limits() const override { return limits_; }

  void expect(std::span<const std::span<const TokenId>> texts) override { output_.expect(texts); }

  void start(const Batch& batch, std::span<float> features, std::span<float> states) override {
    values_.resize(batch.rows().size() * width_);
    fc_.apply(batch, features, values_);
    for (std::size_t row = 0; row < batch.rows().size(); ++row)
      std::copy_n(&values_[row * width_], width_, &states[row * state_size()]);
  }

  void forward(const Batch& batch, std::span<const float> states,
               std::span<float> next_states) override {
    const std::size_t size = state_size();
    const std::span<const int> rows = batch.logit_rows();
    if (has_guesses(batch)) {
      for (std::size_t i = 0; i < rows.size(); ++i)
        std::copy_n(&states[rows[i] * size], size, &next_states[i * size]);
    } else {
      store_context(batch, states);
      const std::size_t most = std::min(kBlockRows / config_.block_size, limits_.scratch_blocks());
      for (std::size_t first = 0; first < rows.size(); first += most) {
        const auto roots = rows.subspan(first, std::min(most, rows.size() - first));
        lay_out_blocks(batch, roots);
        run_blocks();
        list_best(next_states.subspan(first * size));
      }
    }
    recall_best(batch, next_states);
  }

  std::span<const Pick> rank(const Batch& batch, int count) override {
    picks_.clear();
    for (std::size_t row = 0; row < batch.logit_rows().size(); ++row)
      picks_.push_back({.top = std::span(best_).subspan(row * kRanks, std::min(count, kRanks))});
    return picks_;
  }

 private:
  void store_context(const Batch& batch, std::span<const float> states) {
    values_.resize(batch.rows().size() * width_);
    for (std::size_t row = 0; row < batch.rows().size(); ++row)
      std::copy_n(&states[row * state_size()], width_, &values_[row * width_]);
    backend_.write_rows(*residual_, values_);
    steps_.run(batch, {"context"}, [&] {
      rotations_.compute(steps_, batch.row_count());
      for (int index = 0; index < std::ssize(layers_); ++index)
        store(index, context_norm_.get(), batch.row_count());
    });
  }

  void store(int index, const Vector* norm, int rows) {
    const Layer& layer = layers_[index];
    steps_.project(*residual_, norm, layer.to_keys_and_values, *keys_and_values_, rows);
    backend_.store_kv(steps_.pass(),
                      {heads(*keys_and_values_, *layer.key_norm), {kv_.get(), index}});
  }

  ProjectedHeads heads(const Rows& rows, const Vector& norm) const {
    return {&rows, 0, rotations_.rows(), &norm, config_.model.outline.norm_epsilon};
  }

  /// A block is stored past its sequence's end, which nobody else reads, and runs on into scratch.
  void lay_out_blocks(const Batch& batch, std::span<const int> roots) {
    blocks_.clear();
    unmasked_.clear();
    std::vector<TokenId> tokens(config_.block_size, config_.mask);
    for (int i = 0; i < std::ssize(roots); ++i) {
      const Batch::Row& root = batch.rows()[roots[i]];
      const int length = root.position + 1;
      const auto own = table_of(batch, root);
      table_.assign(own.begin(), own.end());
      table_.push_back(limits_.pool_blocks + i);
      tokens.front() = root.token;
      const int end = blocks_.add_sequence(table_, length, tokens) + 1;
      for (int row = end - config_.guesses(); row < end; ++row) blocks_.want_logits(row);
      for (const TokenId& token : tokens)
        unmasked_.add_sequence(table_, length + config_.block_size - 1, {&token, 1});
    }
  }

  void run_blocks() {
    const int rows = blocks_.row_count();
    steps_.run(blocks_, {"embed"}, [&] {
      backend_.embed(steps_.pass(), *embedding_, *residual_);
      if (config_.embedding_scale != 1)
        steps_.scale(*residual_, nullptr, config_.embedding_scale, rows);
      rotations_.compute(steps_, rows);
    });
    for (int index = 0; index < std::ssize(layers_); ++index) {
      const Layer& layer = layers_[index];
      steps_.run(blocks_, {"store", index}, [&] { store(index, layer.norm.get(), rows); });
      steps_.run(layer.is_causal ? blocks_ : unmasked_, {"mix", index}, [&] { mix(index, rows); });
    }
    steps_.run(blocks_, {"score"}, [&] {
      backend_.gather_logit_rows(steps_.pass(), *residual_, *last_);
      output_.score(steps_, *last_, final_norm_.get(), blocks_.logit_count());
    });
  }

  void mix(int index, int rows) {
    const Layer& layer = layers_[index];
    steps_.project(*residual_, layer.norm.get(), layer.to_queries, *queries_, rows);
    backend_.attend(steps_.pass(), {.queries = heads(*queries_, *layer.query_norm),
                                    .query_heads = attention_.query_heads,
                                    .cache = {kv_.get(), index},
                                    .scale = usual_scale(attention_),
                                    .window = layer.window,
                                    .output = attended_.get()});
    steps_.project(*attended_, nullptr, layer.output, *residual_, rows, HeadSteps::kAdd);
    steps_.widen(*residual_, layer.mlp_norm.get(), layer.mlp, *gated_, rows);
    steps_.project(*gated_, nullptr, layer.mlp.down, *residual_, rows, HeadSteps::kAdd);
  }

  /// As pairs of a token and its logprob. A float holds any id exactly.
  void list_best(std::span<float> states) {
    const std::span<const Pick> picks = output_.rank(blocks_.logit_count(), kRanks);
    const std::size_t guesses = config_.guesses();
    for (std::size_t row = 0; row < picks.size(); ++row) {
      float* pair = &states[row / guesses * state_size() + row % guesses * 2 * kRanks];
      for (int rank = 0; rank < kRanks; ++rank) {
        const bool exists = rank < std::ssize(picks[row].top);
        *pair++ = exists ? static_cast<float>(picks[row].top[rank].token) : 0;
        *pair++ = exists ? picks[row].top[rank].logprob : std::numeric_limits<float>::lowest();
      }
    }
  }

  void recall_best(const Batch& batch, std::span<const float> states) {
    best_.clear();
    for (std::size_t i = 0; i < batch.logit_rows().size(); ++i) {
      const Batch::Row& row = batch.rows()[batch.logit_rows()[i]];
      const int depth = row.position + 1 - batch.sequences()[row.sequence].length();
      const std::size_t place = std::min(depth, config_.guesses() - 1);
      const float* pair = &states[i * state_size() + place * 2 * kRanks];
      for (int rank = 0; rank < kRanks; ++rank, pair += 2)
        best_.push_back({static_cast<TokenId>(pair[0]), pair[1]});
    }
  }

  Backend& backend_;
  Config config_;
  const AttentionSpec& attention_ = config_.model.attention;
  int width_ = config_.model.outline.hidden_size;
  ModelLimits limits_;
  int stored_blocks_ = limits_.pool_blocks + limits_.scratch_blocks();
  int vocabulary_;
  std::shared_ptr<Matrix> embedding_;
  Dense fc_;
  std::unique_ptr<Vector> context_norm_;
  std::vector<Layer> layers_;
  std::unique_ptr<Vector> final_norm_;
  HeadOutput output_;
  std::unique_ptr<KvStore> kv_;

  int rows_ = std::max(limits_.rows, kBlockRows);
  HeadSteps steps_{
      backend_, {rows_, limits_.context + kBlockTokens}, config_.model.outline.norm_epsilon};
  HeadRotations rotations_{backend_, *attention_.rope, limits_.context, rows_};
  int query_size_ = attention_.query_heads * attention_.head_size;
  std::unique_ptr<Rows> residual_ = backend_.make_rows(rows_, width_);
  std::unique_ptr<Rows> keys_and_values_ =
      backend_.make_rows(rows_, 2 * attention_.kv_heads * attention_.head_size);
  std::unique_ptr<Rows> queries_ = backend_.make_rows(kBlockRows, query_size_);
  std::unique_ptr<Rows> attended_ = backend_.make_rows(kBlockRows, query_size_);
  std::unique_ptr<Rows> gated_ = backend_.make_rows(kBlockRows, config_.model.mlp.size);
  std::unique_ptr<Rows> last_ = backend_.make_rows(kBlockRows, width_);

  Batch blocks_{stored_blocks_};
  /// The same rows, each as if it were its block's last, so that it sees the whole block.
  Batch unmasked_{stored_blocks_};
  std::vector<BlockId> table_;
  std::vector<float> values_;
  std::vector<RankedToken> best_;
  std::vector<Pick> picks_;
};

bool recognises(const JsonFields& fields) {
  return fields.find("dflash_config") != nullptr ||
         fields.string("speculators_model_type") == "dflash";
}

void read(const HeadReader& reader) {
  const Architecture& target = reader.target;
  const std::optional<JsonFields> nested = reader.fields.object("dflash_config");
  const JsonFields own = nested.value_or(reader.fields);
  const JsonFields sized = own.find("block_size") != nullptr ? own : reader.fields;
  const auto block_size = sized.integer("block_size", 2, kBlockTokens);
  if (!block_size) sized.refuse("block_size", "a whole number");
  const auto mask = own.integer("mask_token_id", 0, target.vocabulary - 1);
  if (!mask) own.refuse("mask_token_id", "one of the model's tokens");
  // Its authors call the target's embedding, which in Gemma has its scale inside.
  const bool is_scaled = nested && target.family.starts_with("gemma");
  const Config config{.model = reader.read_layers(),
                      .block_size = *block_size,
                      .mask = *mask,
                      .first_guess = reader.flag("sample_from_anchor") ? 0 : 1,
                      .causal_windows = !reader.flag("sliding_window_non_causal"),
                      .embedding_scale = is_scaled ? target.embedding_scale : 1};
  reader.check_width(config.model.outline.hidden_size);
  reader.check_vocabulary(config.model.outline.vocabulary);
  reader.read_feature_layers(own, nested ? "target_layer_ids" : "aux_hidden_state_layer_ids",
                             nested ? 1 : 0);
  reader.check_feature_layers(target.layer_count());
  reader.read_draft_vocabulary(config.model.outline.vocabulary);

  HeadFiles& head = reader.head;
  head.tensors.ignore("embed_tokens.weight");  // A copy of the target's.
  head.every_output = std::ranges::max(head.feature_layers) == target.layer_count();
  head.caches.assign(config.model.layers,
                     {config.model.attention.kv_heads, config.model.attention.head_size});
  head.make = [config](const HeadParts& parts) {
    require_host_cache(parts, "DFlash");
    return std::make_unique<DFlash>(parts, config);
  };
}

}  // namespace

HeadKind kind() { return {recognises, read}; }

}  // namespace paceline::heads::dflash
