// EAGLE-3 (arXiv 2503.01840): one decoder layer, whose attention reads a token beside a state.

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "formats/size_limits.h"
#include "heads/head_output.h"
#include "heads/head_reader.h"

namespace paceline::heads::eagle3 {
namespace {

constexpr const char* kLayersKey = "eagle_aux_hidden_state_layer_ids";

struct Config {
  Transformer block;         ///< Its one layer, which is Llama's or Qwen's with twice the inputs.
  std::string block_prefix;  ///< Of that layer's tensors.
  bool norm_before_residual = false;
  bool norm_before_fc = false;
  bool fc_norm = false;
  bool norm_output = false;
};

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
  Affine token_qkv;
  std::unique_ptr<Matrix> state_qkv;
  std::unique_ptr<Vector> query_norm;
  std::unique_ptr<Vector> key_norm;
  Affine attention_output;
  std::unique_ptr<Vector> mlp_norm;
  HeadMlp mlp;
  std::unique_ptr<Vector> final_norm;
};

Eagle3Weights load_eagle3(const HeadParts& parts, const Config& config) {
  HeadLoader loader(parts);
  const HeadTensors& tensors = parts.files.tensors;
  const Transformer& block = config.block;
  const std::string own = config.block_prefix + "self_attn.";
  const int width = block.outline.hidden_size;
  const int head_size = block.attention.head_size;
  const int queries = block.attention.query_heads * head_size;
  const int keys = block.attention.kv_heads * head_size;
  const auto norm = [&](const char* name) {
    return loader.vector(config.block_prefix + name + ".weight", width);
  };
  const std::vector<Module> qkv{
      {own + "q_proj", queries}, {own + "k_proj", keys}, {own + "v_proj", keys}};
  const auto qkv_from = [&](int column) {
    std::vector<TensorView> halves;
    halves.reserve(qkv.size());
    for (const auto& [name, outputs] : qkv) {
      halves.push_back(
          loader.columns(tensors.require(name + ".weight", {outputs, 2 * width}), column, width));
    }
    return loader.matrix(halves);
  };

  Eagle3Weights weights;
  weights.embedding = tensors.contains("embed_tokens.weight")
                          ? loader.matrix({tensors.require("embed_tokens.weight",
                                                           {block.outline.vocabulary, width})})
                          : parts.target.embedding;
  weights.token_norm = norm("input_layernorm");
  weights.state_norm = norm("hidden_norm");
  weights.token_qkv = {qkv_from(0), loader.bias(qkv)};
  weights.state_qkv = qkv_from(width);
  weights.query_norm = loader.optional_vector(own + "q_norm.weight", head_size);
  weights.key_norm = loader.optional_vector(own + "k_norm.weight", head_size);
  weights.attention_output = loader.affine({{own + "o_proj", width}}, queries);
  weights.mlp_norm = norm("post_attention_layernorm");
  weights.mlp = loader.mlp(config.block_prefix + "mlp.", width, block.mlp);
  weights.final_norm = loader.vector("norm.weight", width);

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

class Eagle3 final : public Head {
 public:
  Eagle3(const HeadParts& parts, Config config)
      : backend_(parts.backend),
        config_(std::move(config)),
        limits_(parts.limits),
        feature_size_(parts.target.architecture.hidden_size),
        weights_(load_eagle3(parts, config_)),
        vocabulary_(weights_.embedding == parts.target.embedding
                        ? parts.target.architecture.vocabulary
                        : block_.vocabulary),
        fc_(feature_projection(parts, block_.hidden_size)),
        output_(parts, block_.hidden_size, limits_.logit_rows),
        kv_(backend_.make_kv_store({parts.kv_type, 1, attention_.kv_heads, attention_.head_size,
                                    limits_.pool_blocks + limits_.scratch_blocks()})) {}

  int vocabulary() const override { return vocabulary_; }
  int state_size() const override { return block_.hidden_size; }
  bool attends() const override { return true; }
  const ModelLimits& limits() const override { return limits_; }

  void expect(std::span<const std::span<const TokenId>> texts) override { output_.expect(texts); }

  void start(const Batch& batch, std::span<float> features, std::span<float> states) override {
    norm_runs(features, weights_.whole_feature_norm,
              static_cast<int>(weights_.whole_feature_norm.size()), block_.norm_epsilon);
    norm_runs(features, weights_.each_feature_norm, feature_size_, block_.norm_epsilon);
    fc_.apply(batch, features, states);
  }

  void forward(const Batch& batch, std::span<const float> states,
               std::span<float> next_states) override {
    backend_.write_rows(*states_, states);
    steps_.run(batch, {"layer"}, [&] {
      attend(batch.row_count());
      if (batch.logit_count() > 0) finish(batch.logit_count());
    });
    backend_.read_rows(*residual_, next_states);
  }

  std::span<const Pick> rank(const Batch& batch, int count) override {
    return output_.rank(batch.logit_count(), count);
  }

 private:
  static constexpr bool kAdd = HeadSteps::kAdd;

  void attend(int rows) {
    backend_.embed(steps_.pass(), *weights_.embedding, *embedded_);
    rotations_.compute(steps_, rows);
    steps_.project(*embedded_, weights_.token_norm.get(), weights_.token_qkv, *qkv_, rows);
    steps_.project(*states_, weights_.state_norm.get(), *weights_.state_qkv, *qkv_, rows, kAdd);
    const auto heads_from = [&](int first, const Vector* norm) {
      return ProjectedHeads{qkv_.get(), first, rotations_.rows(), norm, block_.norm_epsilon};
    };
    const KvWrite write{heads_from(attention_.query_heads, weights_.key_norm.get()), {kv_.get()}};
    backend_.attend(steps_.pass(), {.queries = heads_from(0, weights_.query_norm.get()),
                                    .query_heads = attention_.query_heads,
                                    .cache = write.cache,
                                    .scale = usual_scale(attention_),
                                    .window = attention_.window,
                                    .output = attended_.get(),
                                    .write = &write});
  }

  /// The rest of the layer, which only the logit rows need.
  void finish(int rows) {
    backend_.gather_logit_rows(steps_.pass(), *states_, *residual_);
    backend_.gather_logit_rows(steps_.pass(), *attended_, *last_attended_);
    if (config_.norm_before_residual) steps_.scale(*residual_, weights_.state_norm.get(), 1, rows);
    steps_.project(*last_attended_, nullptr, weights_.attention_output, *residual_, rows, kAdd);
    steps_.widen(*residual_, weights_.mlp_norm.get(), weights_.mlp, *gated_, rows);
    steps_.project(*gated_, nullptr, weights_.mlp.down, *residual_, rows, kAdd);
    output_.score(steps_, *residual_, weights_.final_norm.get(), rows);
    if (config_.norm_output) steps_.scale(*residual_, weights_.final_norm.get(), 1, rows);
  }

  Backend& backend_;
  Config config_;
  const Outline& block_ = config_.block.outline;
  AttentionSpec attention_ = config_.block.attention_in(0);
  ModelLimits limits_;
  int feature_size_;
  Eagle3Weights weights_;
  int vocabulary_;
  Dense fc_;
  HeadOutput output_;
  std::unique_ptr<KvStore> kv_;
  HeadSteps steps_{backend_, {limits_.rows, limits_.context}, block_.norm_epsilon};
  HeadRotations rotations_{backend_, *attention_.rope, limits_.context, limits_.rows};

  int query_size_ = attention_.query_heads * attention_.head_size;
  std::unique_ptr<Rows> embedded_ = backend_.make_rows(limits_.rows, block_.hidden_size);
  std::unique_ptr<Rows> states_ = backend_.make_rows(limits_.rows, block_.hidden_size);
  std::unique_ptr<Rows> qkv_ = backend_.make_rows(
      limits_.rows, query_size_ + 2 * attention_.kv_heads * attention_.head_size);
  std::unique_ptr<Rows> attended_ = backend_.make_rows(limits_.rows, query_size_);
  std::unique_ptr<Rows> last_attended_ = backend_.make_rows(limits_.logit_rows, query_size_);
  std::unique_ptr<Rows> residual_ = backend_.make_rows(limits_.logit_rows, block_.hidden_size);
  std::unique_ptr<Rows> gated_ = backend_.make_rows(limits_.logit_rows, config_.block.mlp.size);
};

void read_feature_layers(const HeadReader& reader) {
  const int count = reader.target.layer_count();
  std::vector<int>& layers = reader.head.feature_layers;
  // SpecForge's key, under eagle_config, counts the outputs of layers.
  const bool counts_inputs = reader.fields.find(kLayersKey) != nullptr;
  const JsonFields holder =
      counts_inputs ? reader.fields : reader.fields.object("eagle_config").value_or(reader.fields);
  if (holder.find(kLayersKey) != nullptr) {
    reader.read_feature_layers(holder, kLayersKey, counts_inputs ? 0 : 1);
    if (layers.size() != 3) holder.refuse(kLayersKey, "a list of three layers");
  } else {
    layers = {2, count / 2, count - 3};
    reader.head.warnings.push_back(fmt::format("{} does not say which layers it reads; assuming {}",
                                               reader.folder.native(), fmt::join(layers, ", ")));
  }
  reader.check_feature_layers(count - 1);
}

bool recognises(const JsonFields& fields) {
  return fields.find("speculators_model_type") != nullptr ||
         fields.find("draft_vocab_size") != nullptr;
}

void read(const HeadReader& reader) {
  HeadFiles& head = reader.head;
  if (reader.fields.string("speculators_model_type").value_or("eagle3") != "eagle3")
    reader.fields.refuse("speculators_model_type", "eagle3 or dflash");
  const bool flat_names = head.tensors.contains("midlayer.hidden_norm.weight");
  const Config config{.block = reader.read_layers(),
                      .block_prefix = flat_names ? "midlayer." : "layers.0.",
                      .norm_before_residual = reader.flag("norm_before_residual"),
                      .norm_before_fc = reader.flag("norm_before_fc"),
                      .fc_norm = reader.flag("fc_norm"),
                      .norm_output = reader.flag("norm_output")};
  if (!head.tensors.contains(config.block_prefix + "hidden_norm.weight"))
    reader.refuse("it has no hidden_norm, so it is not EAGLE-3; earlier EAGLEs are not supported");
  if (config.block.layers != 1) reader.fields.refuse("num_hidden_layers", "1");

  const Outline& outline = config.block.outline;
  reader.check_width(
      reader.fields.integer("target_hidden_size", 1, kMaxWidth).value_or(outline.hidden_size));
  if (!head.tensors.contains("embed_tokens.weight")) reader.check_width(outline.hidden_size);
  reader.check_vocabulary(outline.vocabulary);
  read_feature_layers(reader);
  reader.read_draft_vocabulary(outline.vocabulary);
  head.caches = {{config.block.attention.kv_heads, config.block.attention.head_size}};
  head.make = [config](const HeadParts& parts) { return std::make_unique<Eagle3>(parts, config); };
}

}  // namespace

HeadKind kind() { return {recognises, read}; }

}  // namespace paceline::heads::eagle3
