// Gemma 4's assistant: a few of Gemma's layers that make no keys or values. They query the target's
// last local and last global ones, from the position of the last true token however deep the guess.
//
// Those keys and values are made again here, by the target's own weights from the inputs of the two
// layers. So the head needs nothing of the target's cache, whose windows slide.

#include <fmt/format.h>

#include <algorithm>

#include "families/gemma4.h"
#include "heads/clustered_output.h"
#include "heads/head_output.h"
#include "heads/head_reader.h"
#include "support/json_file.h"

namespace paceline::heads::gemma4_assistant {
namespace {

/// A layer of the target whose keys and values are read.
struct Lender {
  int layer;
  AttentionSpec spec;  ///< Of the layers that read them.
};

struct Config {
  Transformer model;
  std::vector<Lender> lenders;
  std::vector<int> lender_of_layer;
  int clusters = 0;  ///< Or none.
  int chosen_clusters = 0;
  std::vector<TokenId> ordering;
};

bool is_named(const TensorSpec& tensor, int layer, const TensorName& name) {
  return tensor.name.ends_with(fmt::format("layers.{}.{}", layer, name.transformers)) ||
         tensor.name == fmt::format("blk.{}.{}", layer, name.gguf);
}

/// A copy of one lender's keys and values.
class SharedCache {
 public:
  SharedCache(const HeadParts& parts, const Lender& lender)
      : backend_(parts.backend),
        target_(parts.target),
        rotations_(backend_, *lender.spec.rope, parts.limits.context, parts.limits.rows),
        ones_(backend_.load_vector(std::vector<float>(lender.spec.head_size, 1))),
        kv_(backend_.make_kv_store({parts.kv_type, 1, lender.spec.kv_heads, lender.spec.head_size,
                                    parts.limits.pool_blocks})) {
    const Architecture& model = target_.architecture;
    const auto matrix = std::ranges::find_if(model.matrices, [&](const MatrixSpec& spec) {
      return is_named(spec.layouts[0][0], lender.layer,
                      {"self_attn.q_proj.weight", "attn_q.weight"});
    });
    const auto key_norm = std::ranges::find_if(model.vectors, [&](const VectorSpec& spec) {
      return !spec.tensors.empty() && is_named(spec.tensors[0], lender.layer,
                                               {"self_attn.k_norm.weight", "attn_k_norm.weight"});
    });
    qkv_ = target_.matrices.at(matrix - model.matrices.begin()).front().get();
    key_norm_ = target_.vectors.at(key_norm - model.vectors.begin()).get();
    norm_ = target_.vectors[model.layers[lender.layer].mixer.norm.index].get();
    const int head_size = lender.spec.head_size;
    first_key_ = static_cast<int>(matrix->layouts[0][0].rows()) / head_size;
    heads_ =
        backend_.make_rows(parts.limits.rows, (first_key_ + 2 * lender.spec.kv_heads) * head_size);
  }

  KvLayer layer() const { return {kv_.get()}; }
  HeadRotations& rotations() { return rotations_; }

  void store(const HeadSteps& steps, const Rows& inputs, int rows) {
    const float epsilon = target_.architecture.norm_epsilon;
    rotations_.compute(steps, rows);
    backend_.project(steps.pass(), {&inputs, norm_, epsilon, qkv_, heads_.get(), false, rows});
    backend_.store_kv(
        steps.pass(),
        {{heads_.get(), first_key_, rotations_.rows(), key_norm_, epsilon}, layer(), ones_.get()});
  }

 private:
  Backend& backend_;
  const Weights& target_;
  const Vector* norm_ = nullptr;
  const Matrix* qkv_ = nullptr;
  const Vector* key_norm_ = nullptr;
  int first_key_ = 0;
  HeadRotations rotations_;
  std::unique_ptr<Vector> ones_;
  std::unique_ptr<KvStore> kv_;
  std::unique_ptr<Rows> heads_;
};

struct Layer {
  Layer(HeadLoader& loader, const HeadParts& parts, const Config& config, int index)
      : lender(config.lender_of_layer[index]) {
    const AttentionSpec& spec = config.lenders[lender].spec;
    const std::string prefix = fmt::format("model.layers.{}.", index);
    const int width = config.model.outline.hidden_size;
    const int query_size = spec.query_heads * spec.head_size;
    const auto norm = [&](const char* name) {
      return loader.vector(prefix + name + "_layernorm.weight", width);
    };
    before_attention = norm("input");
    to_queries = loader.affine({{prefix + "self_attn.q_proj", query_size}}, width);
    query_norm = loader.vector(prefix + "self_attn.q_norm.weight", spec.head_size);
    output = loader.affine({{prefix + "self_attn.o_proj", width}}, query_size);
    after_attention = norm("post_attention");
    before_mlp = norm("pre_feedforward");
    mlp = loader.mlp(prefix + "mlp.", width, config.model.mlp);
    after_mlp = norm("post_feedforward");
    scale = loader.floats(prefix + "layer_scalar", 1).front();
    queries = parts.backend.make_rows(parts.limits.logit_rows, query_size);
    attended = parts.backend.make_rows(parts.limits.logit_rows, query_size);
  }

  int lender;
  std::unique_ptr<Vector> before_attention;
  Affine to_queries;
  std::unique_ptr<Vector> query_norm;
  Affine output;
  std::unique_ptr<Vector> after_attention;
  std::unique_ptr<Vector> before_mlp;
  HeadMlp mlp;
  std::unique_ptr<Vector> after_mlp;
  float scale = 1;
  std::unique_ptr<Rows> queries;
  std::unique_ptr<Rows> attended;
};

/// A state is the input of each lender, which only true tokens have, and then a final state.
class Assistant final : public Head {
 public:
  Assistant(const HeadParts& parts, Config config)
      : backend_(parts.backend),
        config_(std::move(config)),
        target_(parts.target),
        limits_(parts.limits) {
    HeadLoader loader(parts);
    const HeadTensors& tensors = parts.files.tensors;
    for (const Lender& lender : config_.lenders) caches_.emplace_back(parts, lender);
    for (int index = 0; index < config_.model.layers; ++index)
      layers_.emplace_back(loader, parts, config_, index);
    const TensorView joint = tensors.require("pre_projection.weight", {width_, 2 * target_width_});
    from_token_ = loader.precise_matrix(loader.columns(joint, 0, target_width_));
    from_state_ = loader.precise_matrix(loader.columns(joint, target_width_, target_width_));
    final_norm_ = loader.vector("model.norm.weight", width_);
    to_state_ =
        loader.precise_matrix(tensors.require("post_projection.weight", {target_width_, width_}));

    tensors.ignore("model.embed_tokens.weight");
    const TensorView lm_head = tensors.require(
        tensors.contains("lm_head.weight") ? "lm_head.weight" : "model.embed_tokens.weight",
        {config_.model.outline.vocabulary, width_});
    if (config_.clusters == 0) {
      output_.emplace(parts, lm_head, limits_.logit_rows);
      return;
    }
    clustered_.emplace(
        parts, lm_head,
        tensors.require("masked_embedding.centroids.weight", {config_.clusters, width_}),
        std::move(config_.ordering), config_.chosen_clusters);
  }

  int vocabulary() const override { return target_.architecture.vocabulary; }
  int state_size() const override { return (final_part_ + 1) * target_width_; }
  bool attends() const override { return true; }
  const ModelLimits& limits() const override { return limits_; }

  void expect(std::span<const std::span<const TokenId>> texts) override {
    if (output_) output_->expect(texts);
  }

  void start(const Batch& /*batch*/, std::span<float> features, std::span<float> states) override {
    std::ranges::copy(features, states.begin());
  }

  void forward(const Batch& batch, std::span<const float> states,
               std::span<float> next_states) override {
    if (!has_guesses(batch)) store(batch, states);
    const int rows = batch.logit_count();
    if (rows == 0) return;
    lay_out_queries(batch, states);
    steps_.run(positions_, {"rotate"}, [&] {
      for (SharedCache& cache : caches_) cache.rotations().compute(steps_, rows);
    });
    steps_.run(queries_, {"draft"}, [&] { draft(rows); });
    backend_.read_rows(*inputs_, values_);
    for (std::size_t row = 0; row < batch.logit_rows().size(); ++row) {
      std::copy_n(&values_[row * target_width_], target_width_,
                  &next_states[place_of(row, final_part_)]);
    }
  }

  std::span<const Pick> rank(const Batch& batch, int count) override {
    if (output_) return output_->rank(batch.logit_count(), count);
    values_.resize(batch.logit_rows().size() * width_);
    backend_.read_rows(*residual_, values_);
    return clustered_->rank(queries_, values_, count);
  }

 private:
  std::size_t place_of(std::size_t row, std::size_t part) const {
    return row * state_size() + part * target_width_;
  }

  void append_part(std::span<const float> states, int row, int part) {
    const auto values = states.subspan(place_of(row, part), target_width_);
    values_.insert(values_.end(), values.begin(), values.end());
  }

  void store(const Batch& batch, std::span<const float> states) {
    for (int part = 0; part < final_part_; ++part) {
      values_.clear();
      for (int row = 0; row < batch.row_count(); ++row) append_part(states, row, part);
      backend_.write_rows(*inputs_, values_);
      steps_.run(batch, {"store", part},
                 [&] { caches_[part].store(steps_, *inputs_, batch.row_count()); });
    }
  }

  void lay_out_queries(const Batch& batch, std::span<const float> states) {
    queries_.clear();
    positions_.clear();
    values_.clear();
    for (const int index : batch.logit_rows()) {
      const Batch::Row& row = batch.rows()[index];
      const int length = batch.sequences()[row.sequence].length();
      queries_.add_sequence(table_of(batch, row), length - 1, {&row.token, 1});
      positions_.add_sequence(any_blocks_, length, {&row.token, 1});
      append_part(states, index, final_part_);
    }
    backend_.write_rows(*inputs_, values_);
  }

  /// Leaves the next states in `inputs_`.
  void draft(int rows) {
    steps_.project(*inputs_, nullptr, *from_state_, *residual_, rows);
    backend_.embed(steps_.pass(), *target_.embedding, *inputs_);
    steps_.scale(*inputs_, nullptr, target_.architecture.embedding_scale, rows);
    steps_.project(*inputs_, nullptr, *from_token_, *residual_, rows, HeadSteps::kAdd);
    for (const Layer& layer : layers_) run(layer, rows);
    steps_.scale(*residual_, final_norm_.get(), 1, rows);
    steps_.project(*residual_, nullptr, *to_state_, *inputs_, rows);
    if (output_) output_->score(steps_, *residual_, nullptr, rows);
  }

  void run(const Layer& layer, int rows) {
    const AttentionSpec& spec = config_.lenders[layer.lender].spec;
    SharedCache& cache = caches_[layer.lender];
    steps_.project(*residual_, layer.before_attention.get(), layer.to_queries, *layer.queries,
                   rows);
    backend_.attend(steps_.pass(),
                    {.queries = {layer.queries.get(), 0, cache.rotations().rows(),
                                 layer.query_norm.get(), config_.model.outline.norm_epsilon},
                     .query_heads = spec.query_heads,
                     .cache = cache.layer(),
                     .scale = 1,
                     // transformers' mask here reaches one further than its causal one.
                     .window = spec.window > 0 ? spec.window + 1 : 0,
                     .output = layer.attended.get()});
    steps_.project(*layer.attended, nullptr, layer.output, *branch_, rows);
    steps_.add_normed(*branch_, *layer.after_attention, *residual_, rows);
    steps_.widen(*residual_, layer.before_mlp.get(), layer.mlp, *gated_, rows);
    steps_.project(*gated_, nullptr, layer.mlp.down, *branch_, rows);
    steps_.add_normed(*branch_, *layer.after_mlp, *residual_, rows);
    steps_.scale(*residual_, nullptr, layer.scale, rows);
  }

  Backend& backend_;
  Config config_;
  const Weights& target_;
  ModelLimits limits_;
  int width_ = config_.model.outline.hidden_size;
  int target_width_ = target_.architecture.hidden_size;
  int final_part_ = static_cast<int>(config_.lenders.size());
  std::vector<SharedCache> caches_;
  std::unique_ptr<Matrix> from_token_;
  std::unique_ptr<Matrix> from_state_;
  std::vector<Layer> layers_;
  std::unique_ptr<Vector> final_norm_;
  std::unique_ptr<Matrix> to_state_;
  // It has one of these two.
  std::optional<HeadOutput> output_;
  std::optional<ClusteredOutput> clustered_;

  HeadSteps steps_{
      backend_, {limits_.rows, limits_.context + 1}, config_.model.outline.norm_epsilon};
  std::unique_ptr<Rows> inputs_ = backend_.make_rows(limits_.rows, target_width_);
  std::unique_ptr<Rows> residual_ = backend_.make_rows(limits_.logit_rows, width_);
  std::unique_ptr<Rows> branch_ = backend_.make_rows(limits_.logit_rows, width_);
  std::unique_ptr<Rows> gated_ = backend_.make_rows(limits_.logit_rows, config_.model.mlp.size);
  /// A query sees what the last computed token does, but is rotated as the one after it.
  Batch queries_{limits_.pool_blocks};
  Batch positions_{limits_.pool_blocks};
  std::vector<BlockId> any_blocks_ = std::vector<BlockId>(limits_.context / kBlockTokens + 1);
  std::vector<float> values_;
};

/// In Gemma 4 the layers that make keys and values come first, so a cache's number is its layer's.
int find_lender(const HeadReader& reader, const AttentionSpec& spec, std::vector<Lender>& lenders) {
  const bool is_local = spec.window > 0;
  const std::vector<KvSpec>& caches = reader.target.keys_and_values;
  const auto cache = std::find_if(caches.rbegin(), caches.rend(),
                                  [&](const KvSpec& kv) { return (kv.window > 0) == is_local; });
  if (cache == caches.rend() || cache->heads != spec.kv_heads ||
      cache->head_size != spec.head_size || cache->biased) {
    reader.refuse(
        fmt::format("it reads {} layers with {} unbiased heads of {}, which the model lacks",
                    is_local ? "local" : "global", spec.kv_heads, spec.head_size));
  }
  const auto layer = static_cast<int>(caches.rend() - cache) - 1;
  const auto known = std::ranges::find(lenders, layer, &Lender::layer);
  if (known != lenders.end()) return static_cast<int>(known - lenders.begin());
  lenders.push_back({layer, spec});
  reader.head.feature_layers.push_back(layer);
  reader.head.caches.push_back(*cache);
  return static_cast<int>(lenders.size()) - 1;
}

void read_clusters(const HeadReader& reader, Config& config) {
  const int vocabulary = config.model.outline.vocabulary;
  config.clusters =
      reader.fields.integer("num_centroids", 1, kMaxTokens / kOutputRun).value_or(2048);
  if (vocabulary % (config.clusters * kOutputRun) != 0) {
    reader.fields.refuse(
        "num_centroids",
        fmt::format("a number that gives each a multiple of {} tokens", kOutputRun));
  }
  config.chosen_clusters = reader.fields.integer("centroid_intermediate_top_k", 1, config.clusters)
                               .value_or(std::min(32, config.clusters));
  const auto ordering = reader.head.tensors.find_integers("masked_embedding.token_ordering");
  if (!ordering || std::ssize(*ordering) != vocabulary)
    reader.refuse("its masked_embedding.token_ordering does not list every token");
  for (const std::int64_t token : *ordering) reader.add_token(token, vocabulary);
  config.ordering = reader.head.tokens;
}

bool recognises(const JsonFields& fields) {
  const auto type = fields.string("model_type");
  return type == "gemma4_assistant" || type == "gemma4_unified_assistant";
}

void read(const HeadReader& reader) {
  if (!reader.target.family.starts_with("gemma4"))
    reader.refuse(fmt::format("it is for Gemma 4, and the model is {}", reader.target.family));
  reader.check_width(reader.fields.integer("backbone_hidden_size", 1, kMaxWidth).value_or(1536));
  const std::optional<JsonFields> text = reader.fields.object("text_config");
  if (!text) reader.fields.refuse("text_config", "an object");
  const bool is_unified = reader.fields.string("model_type") != "gemma4_assistant";
  const auto family = is_unified ? families::gemma4_unified::family() : families::gemma4::family();
  Json keys = parse_json(family.defaults, "Gemma 4's defaults");
  keys.update(reader.file.at("text_config"));
  const JsonFields fields(keys, text->where());
  const Settings settings(fields);

  Config config{.model = families::gemma4::read_shared_settings(settings)};
  reader.check_vocabulary(config.model.outline.vocabulary);
  for (int layer = 0; layer < config.model.layers; ++layer) {
    const AttentionSpec spec = families::gemma4::read_attention(settings, config.model, layer);
    config.lender_of_layer.push_back(find_lender(reader, spec, config.lenders));
  }
  reader.head.feature_layers.push_back(reader.target.layer_count());
  if (reader.flag("use_ordered_embeddings")) {
    read_clusters(reader, config);
  } else {
    reader.add_every_token(config.model.outline.vocabulary);
  }
  reader.head.make = [config](const HeadParts& parts) {
    require_host_cache(parts, "Gemma 4's assistant");
    return std::make_unique<Assistant>(parts, config);
  };
}

}  // namespace

HeadKind kind() { return {recognises, read}; }

}  // namespace paceline::heads::gemma4_assistant
