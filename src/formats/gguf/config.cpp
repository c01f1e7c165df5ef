#include "formats/gguf/config.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "formats/size_limits.h"
#include "support/error.h"

namespace paceline::gguf {
namespace {

/// Mistral is stored as llama.
constexpr Architecture kArchitectures[] = {
    {"llama", "llama", true},
    {"qwen2", "qwen2"},
    {"qwen3", "qwen3"},
    {"qwen3moe", "qwen3_moe"},
    {"phi3", "phi3"},
    {"gemma3", "gemma3_text"},
    {"granite", "granite", true},
    {"smollm3", "smollm3", true},
};

/// Reads the keys that start with the architecture's name.
class ConfigReader {
 public:
  explicit ConfigReader(const Parts& model)
      : model_(model),
        file_(model.first()),
        architecture_(architecture_of(file_)),
        config_(family_traits(architecture_.model_type).value()) {}

  ModelConfig read() {
    refuse_unsupported();
    read_sizes();
    read_heads();
    read_rope();
    read_layer_patterns();
    read_experts();
    read_scales();
    config_.norm_offset = 0;
    config_.tied_embeddings = !has_tensor("output.weight");
    config_.qkv_bias = has_tensor("blk.0.attn_q.bias");
    config_.output_bias = has_tensor("blk.0.attn_output.bias");
    config_.mlp_bias = has_tensor("blk.0.ffn_down.bias");
    return config_;
  }

 private:
  std::string key(std::string_view name) const {
    return fmt::format("{}.{}", architecture_.name, name);
  }
  bool has_tensor(std::string_view name) const { return model_.tensors().contains(name); }

  int size(std::string_view name, int most, std::optional<int> otherwise = {}) const {
    const std::optional<int> value = file_.integer(key(name), 1, most);
    if (!value && !otherwise) file_.refuse(key(name), "a whole number");
    return value ? *value : *otherwise;
  }

  double factor(std::string_view name, double otherwise) const {
    return file_.number(key(name), kLeastFactor, kMostFactor).value_or(otherwise);
  }

  void require_default(std::string_view name, double expected, std::string_view feature) const {
    const std::vector<double> values = file_.numbers(key(name));
    if (values.empty() || values == std::vector{expected}) return;
    file_.refuse(key(name), fmt::format("{} ({} is not supported)", expected, feature));
  }

  void refuse_unsupported() const {
    require_default("attention.causal", 1, "a model that does not generate text");
    require_default("pooling_type", 0, "a model that does not generate text");
    require_default("attn_logit_softcapping", 0, "soft capping");
    require_default("final_logit_softcapping", 0, "soft capping");
    require_default("rope.scaling.yarn_log_multiplier", 0, "this form of YaRN");
    require_default("rope.scaling.yarn_ext_factor", 1, "this form of YaRN");
    if (architecture_.name != "qwen3moe")
      require_default("expert_count", 0, "a mixture of experts in this family");
  }

  void read_sizes() {
    const auto embedding = model_.tensors().find("token_embd.weight");
    if (embedding == model_.tensors().end()) {
      fail(ErrorKind::bad_model, "{} has no {}", file_.name(),
           model_.tensors().empty() ? "weights, only a vocabulary" : "tensor token_embd.weight");
    }
    // A larger one fails the check of its shape.
    config_.vocabulary =
        static_cast<int>(std::min<std::int64_t>(embedding->second.shape[0], kMaxTokens));
    config_.hidden_size = size("embedding_length", kMaxWidth);
    config_.mlp_size = size("feed_forward_length", kMaxWidth);
    config_.layers = size("block_count", kMaxCount);
    config_.max_context = size("context_length", kMaxTokens);
    const std::string epsilon = key("attention.layer_norm_rms_epsilon");
    if (!file_.has(epsilon)) file_.refuse(epsilon, "a number");
    config_.norm_epsilon = static_cast<float>(file_.number(epsilon, 0, 1).value_or(0));
  }

  void read_heads() {
    config_.query_heads = size("attention.head_count", kMaxCount);
    config_.kv_heads = size("attention.head_count_kv", kMaxCount, config_.query_heads);
    if (config_.query_heads % config_.kv_heads != 0) {
      file_.refuse(key("attention.head_count_kv"), "a divisor of head_count");
    }
    const int head =
        size("attention.key_length", kMaxCount, config_.hidden_size / config_.query_heads);
    if (head == 0 || head > kMaxCount || head % 2 != 0) {
      file_.refuse(key("attention.key_length"),
                   "an even number (by default embedding_length / head_count)");
    }
    require_default("attention.value_length", head, "a value of another size than a key");
    const int rotated = size("rope.dimension_count", head, head);
    if (rotated % 2 != 0) file_.refuse(key("rope.dimension_count"), "even");
    if (architecture_.interleaves_heads)
      require_default("rope.dimension_count", head, "partial rotation in this family");
    config_.head_size = head;
    config_.unrotated_size = head - rotated;
  }

  /// Empty if the model has no such tensor.
  std::vector<float> frequency_divisors(std::string_view name) const {
    if (!has_tensor(name)) return {};
    const TensorView& tensor = model_.tensors().at(name);
    std::vector<float> divisors((config_.head_size - config_.unrotated_size) / 2);
    if (tensor.shape == std::vector<std::int64_t>{std::ssize(divisors)}) {
      read_floats(tensor, 0, divisors.size(), divisors.data());
    }
    if (!std::ranges::all_of(divisors, [](float divisor) { return divisor >= kLeastFactor; })) {
      fail(ErrorKind::bad_model, "{}: tensor {} must hold {} positive numbers", file_.name(), name,
           divisors.size());
    }
    return divisors;
  }

  /// Llama 3's scaling and Phi-3's arrive worked out, as a divisor for each frequency.
  void read_listed_rope(RopeConfig& rope) const {
    rope.short_factors = frequency_divisors("rope_freqs.weight");
    if (!rope.short_factors.empty()) return;
    rope.short_factors = frequency_divisors("rope_factors_short.weight");
    rope.long_factors = frequency_divisors("rope_factors_long.weight");
    if (rope.short_factors.empty() != rope.long_factors.empty()) {
      fail(ErrorKind::bad_model, "{} has only one of the tensors rope_factors_short and _long",
           file_.name());
    }
  }

  void read_rope() {
    RopeConfig& rope = config_.rope;
    rope.theta = file_.number(key("rope.freq_base"), 1, 1e15).value_or(rope.theta);
    rope.original_context =
        size("rope.scaling.original_context_length", kMaxTokens, config_.max_context);
    rope.magnitude = factor("rope.scaling.attn_factor", 1);
    read_listed_rope(rope);
    if (config_.window_rope) {
      double& theta = config_.window_rope->theta;
      theta = file_.number(key("rope.freq_base_swa"), 1, 1e15).value_or(theta);
    }

    const std::string type_key = key("rope.scaling.type");
    const std::string_view type = file_.string(type_key).value_or("linear");
    if (type != "none") rope.factor = factor("rope.scaling.factor", factor("rope.scale_linear", 1));
    if (!rope.short_factors.empty()) {
      if (type != "none" && type != "longrope" && (type != "linear" || rope.factor != 1)) {
        file_.refuse(type_key, "none or longrope, in a model with tensors of RoPE factors");
      }
      rope.scaling = RopeConfig::Scaling::listed;
    } else if (type == "yarn") {
      rope.scaling = RopeConfig::Scaling::yarn;
      rope.low_frequency_factor = factor("rope.scaling.yarn_beta_slow", 1);
      rope.high_frequency_factor = factor("rope.scaling.yarn_beta_fast", 32);
      rope.whole_pairs = file_.boolean(key("rope.scaling.yarn_truncate")).value_or(true);
      rope.magnitude *= factor("rope.scaling.yarn_attn_factor", yarn_magnitude(rope.factor));
    } else if (type == "linear" || type == "none") {
      if (rope.factor != 1) rope.scaling = RopeConfig::Scaling::linear;
    } else {
      file_.refuse(type_key, "none, linear, yarn, or longrope with its tensors");
    }
  }

  /// A pattern is a period, or a flag for each layer. Sets the layers that it leaves out.
  void read_pattern(std::string_view name, LayerSet& left_out) const {
    const std::vector<double> flags = file_.numbers(key(name));
    if (flags.empty()) return;
    left_out = {};
    if (std::ssize(flags) != config_.layers) left_out.period = size(name, kMaxCount);
    for (int layer = 0; left_out.period == 0 && layer < config_.layers; ++layer) {
      if (flags[layer] == 0) left_out.listed.push_back(layer);
    }
  }

  void read_layer_patterns() {
    config_.sliding_window =
        file_.integer(key("attention.sliding_window"), 0, kMaxTokens).value_or(0);
    read_pattern("attention.sliding_window_pattern", config_.unwindowed_layers);
    read_pattern("attention.rope_pattern", config_.unrotated_layers);
    // Granite's files use this key to switch RoPE off.
    if (architecture_.name == "granite" && file_.boolean(key("rope.scaling.finetuned")) == false) {
      config_.unrotated_layers = {.period = 1};
    }
  }

  void read_experts() {
    if (architecture_.name != "qwen3moe") return;
    ExpertConfig& experts = config_.experts;
    experts.count = size("expert_count", kMaxCount);
    experts.chosen = size("expert_used_count", experts.count);
    experts.mlp_size = size("expert_feed_forward_length", kMaxWidth);
    experts.normalised = file_.boolean(key("expert_weights_norm")).value_or(true);
    for (int layer = 0; layer < config_.layers; ++layer) {
      if (has_tensor(fmt::format("blk.{}.ffn_up.weight", layer)))
        experts.dense_layers.listed.push_back(layer);
    }
  }

  void read_scales() {
    config_.embedding_scale = static_cast<float>(factor("embedding_scale", 1));
    config_.residual_scale = static_cast<float>(factor("residual_scale", 1));
    config_.logit_divisor = static_cast<float>(factor("logit_scale", 1));
    // Gemma 3's files leave out a scale that only the 27B model, of 62 layers, has its own of.
    if (architecture_.name == "gemma3" && config_.layers == 62) {
      config_.attention_scale =
          std::sqrt(static_cast<double>(config_.query_heads) / config_.hidden_size);
    }
    if (file_.has(key("attention.scale"))) config_.attention_scale = factor("attention.scale", 1);
  }

  const Parts& model_;
  const File& file_;
  const Architecture& architecture_;
  ModelConfig config_;
};

}  // namespace

const Architecture& architecture_of(const File& file) {
  const char* const key = "general.architecture";
  std::vector<std::string_view> names;
  for (const Architecture& architecture : kArchitectures) {
    if (file.string(key) == architecture.name) return architecture;
    names.push_back(architecture.name);
  }
  file.refuse(key, fmt::format("a supported architecture ({})", fmt::join(names, ", ")));
}

ModelConfig read_model_config(const Parts& model) { return ConfigReader(model).read(); }

}  // namespace paceline::gguf
