#include "formats/gguf/checkpoint.h"

#include <charconv>
#include <deque>

#include "formats/gguf/config.h"
#include "support/error.h"

namespace paceline::gguf {
namespace {

/// A tensor's names in GGUF and in transformers.
struct Names {
  std::string stored;
  std::string wanted;
};

std::vector<Names> layer_names(const ModelConfig& config, int layer) {
  std::vector<Names> names;
  const auto add = [&](std::string_view stored, std::string_view wanted, bool bias = false) {
    for (const std::string_view part : {"weight", "bias"}) {
      if (part == "bias" && !bias) break;
      names.push_back({fmt::format("blk.{}.{}.{}", layer, stored, part),
                       fmt::format("model.layers.{}.{}.{}", layer, wanted, part)});
    }
  };
  add("attn_norm", "input_layernorm");
  if (config.fused_tensors) {
    add("attn_qkv", "self_attn.qkv_proj");
  } else {
    add("attn_q", "self_attn.q_proj", config.qkv_bias);
    add("attn_k", "self_attn.k_proj", config.qkv_bias);
    add("attn_v", "self_attn.v_proj", config.qkv_bias);
  }
  add("attn_output", "self_attn.o_proj", config.output_bias);
  if (config.head_norms) {
    add("attn_q_norm", "self_attn.q_norm");
    add("attn_k_norm", "self_attn.k_norm");
  }
  add("ffn_norm", config.output_norms ? "pre_feedforward_layernorm" : "post_attention_layernorm");
  if (config.output_norms) {
    add("post_attention_norm", "post_attention_layernorm");
    add("post_ffw_norm", "post_feedforward_layernorm");
  }
  if (config.has_experts(layer)) {
    add("ffn_gate_inp", "mlp.gate");
    add("ffn_gate_exps", "mlp.experts.gate_proj");
    add("ffn_up_exps", "mlp.experts.up_proj");
    add("ffn_down_exps", "mlp.experts.down_proj");
  } else {
    if (!config.fused_tensors) add("ffn_gate", "mlp.gate_proj", config.mlp_bias);
    add("ffn_up", config.fused_tensors ? "mlp.gate_up_proj" : "mlp.up_proj", config.mlp_bias);
    add("ffn_down", "mlp.down_proj", config.mlp_bias);
  }
  return names;
}

class GgufCheckpoint final : public Checkpoint {
 public:
  explicit GgufCheckpoint(const std::filesystem::path& first_part)
      : parts_(first_part), config_(read_model_config(parts_)), unused_(parts_.tensors()) {
    take({"token_embd.weight", "model.embed_tokens.weight"});
    take({"output_norm.weight", "model.norm.weight"});
    if (!config_.tied_embeddings) take({"output.weight", "lm_head.weight"});
    for (int layer = 0; layer < config_.layers; ++layer) {
      for (const Names& names : layer_names(config_, layer)) take(names);
    }
    for (const char* factors :
         {"rope_freqs.weight", "rope_factors_short.weight", "rope_factors_long.weight"}) {
      unused_.erase(factors);
    }
    if (!unused_.empty()) {
      fail(ErrorKind::bad_model, "{} has the tensor {}, which is not supported in a {} model",
           parts_.first().name(), printable(unused_.begin()->first),
           architecture_of(parts_.first()).name);
    }
  }

  std::string name() const override { return parts_.first().name(); }
  const ModelConfig& config() const override { return config_; }
  bool runs_as_stored() const override { return true; }

  std::optional<TensorView> find(const std::string& tensor) const override {
    constexpr std::string_view kExperts = ".experts.";
    const std::size_t experts = tensor.find(kExperts);
    if (experts == tensor.npos) return find_whole(tensor);

    // One expert is a slice of the tensor whose name lacks its number.
    const std::size_t number = experts + kExperts.size();
    int expert = -1;
    const char* const rest =
        std::from_chars(&tensor[number], tensor.data() + tensor.size(), expert).ptr;
    std::optional<TensorView> view = find_whole(tensor.substr(0, number - 1) + rest);
    if (!view || expert < 0 || expert >= config_.experts.count) return std::nullopt;
    view->shape.erase(view->shape.begin());
    view->data += expert * stored_bytes(view->type, view->shape[0] * view->shape[1]);
    return view;
  }

 private:
  std::optional<TensorView> find_whole(const std::string& tensor) const {
    const auto found = tensors_.find(tensor);
    return found == tensors_.end() ? std::nullopt : std::optional(found->second);
  }

  void take(const Names& names) {
    const File& file = parts_.first();
    auto node = unused_.extract(names.stored);
    if (node.empty()) fail(ErrorKind::bad_model, "{} has no tensor {}", file.name(), names.stored);
    TensorView& view = node.mapped();
    if (names.stored.ends_with("_exps.weight") &&
        (view.shape.size() != 3 || view.shape[0] != config_.experts.count)) {
      fail(ErrorKind::bad_model, "{}: tensor {} must be a stack of {} matrices", file.name(),
           names.stored, config_.experts.count);
    }
    const bool is_rotated = names.wanted.find(".q_proj.") != std::string::npos ||
                            names.wanted.find(".k_proj.") != std::string::npos;
    if (is_rotated && architecture_of(file).interleaves_heads) {
      view.interleaved_rows = config_.head_size;
      if (view.shape.size() == 1) view = reordered_bias(view);
    }
    tensors_[names.wanted] = view;
  }

  /// A vector is read in the order stored, so it needs a copy.
  TensorView reordered_bias(const TensorView& bias) {
    const std::int64_t size = bias.shape[0];
    // Any other fails the check of its shape.
    if (size % config_.head_size != 0 ||
        size > std::int64_t{config_.query_heads} * config_.head_size)
      return bias;
    std::vector<float> stored(size);
    read_floats(bias, 0, stored.size(), stored.data());
    const TensorView column{ElementType::f32,
                            {size, 1},
                            reinterpret_cast<const std::byte*>(stored.data()),
                            bias.interleaved_rows};
    std::vector<float>& ordered = copies_.emplace_back(size);
    for (std::int64_t i = 0; i < size; ++i) read_floats(column.type, column.row(i), 1, &ordered[i]);
    return {ElementType::f32, {size}, reinterpret_cast<const std::byte*>(ordered.data())};
  }

  Parts parts_;
  ModelConfig config_;
  std::map<std::string_view, TensorView> unused_;  ///< By GGUF's names.
  std::map<std::string, TensorView> tensors_;      ///< By transformers'.
  std::deque<std::vector<float>> copies_;
};

}  // namespace

std::unique_ptr<Checkpoint> open_checkpoint(const std::filesystem::path& first_part) {
  return std::make_unique<GgufCheckpoint>(first_part);
}

}  // namespace paceline::gguf
