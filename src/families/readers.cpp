#include "families/readers.h"

#include <algorithm>
#include <numeric>

namespace paceline::families {
namespace {

constexpr Key kKvHeads = {"num_key_value_heads", "attention.head_count_kv"};
constexpr Key kHeadSize = {"head_dim", "attention.key_length"};
constexpr Key kEpsilon = {"rms_norm_eps", "attention.layer_norm_rms_epsilon"};
constexpr Key kLayers = {"num_hidden_layers", "block_count"};
constexpr Key kContext = {"max_position_embeddings", "context_length"};

AttentionSpec read_heads(const Settings& settings, int hidden_size) {
  AttentionSpec spec;
  spec.query_heads = settings.size({"num_attention_heads", "attention.head_count"}, kMaxCount);
  spec.kv_heads = settings.first_size(kKvHeads, kMaxCount).value_or(spec.query_heads);
  if (spec.query_heads % spec.kv_heads != 0) {
    settings.refuse(kKvHeads, "a divisor of the number of query heads");
  }
  spec.head_size =
      settings.integer(kHeadSize, 2, kMaxCount).value_or(hidden_size / spec.query_heads);
  if (spec.head_size == 0 || spec.head_size > kMaxCount || spec.head_size % 2 != 0) {
    settings.refuse(kHeadSize, "an even number (by default the hidden size over the query heads)");
  }
  settings.require_usual({nullptr, "attention.value_length"}, spec.head_size,
                         "a value of another size than a key");
  return spec;
}

void read_ropes(const Settings& settings, Transformer& model) {
  settings.require_usual({nullptr, "rope.scaling.yarn_ext_factor"}, 1, "this form of YaRN");
  int& context = model.outline.max_context;
  const RopeConfig rope = settings.rope(model.attention.head_size, context);
  model.attention.rope = rope;
  model.window_rope = settings.window_rope(model.attention.head_size, context, {.size = rope.size});
  // A config.json may give the context from before YaRN stretched it.
  if (rope.scaling == RopeConfig::Scaling::yarn && !settings.is_gguf()) {
    const double stretched = std::min<double>(rope.original_context * rope.factor, kMaxTokens);
    context = std::max(context, static_cast<int>(stretched));
  }
}

/// GGUF counts the layers that predict further tokens among the model's.
int read_spare_layers(const Settings& settings) {
  const int all = settings.size(kLayers, kMaxCount);
  return settings.integer({nullptr, "nextn_predict_layers"}, 0, all - 1).value_or(0);
}

}  // namespace

Outline read_outline(const Settings& settings) {
  const bool is_gguf = settings.is_gguf();
  Outline outline{.is_gguf = is_gguf,
                  .vocabulary = settings.vocabulary(),
                  .hidden_size = settings.size({"hidden_size", "embedding_length"}, kMaxWidth),
                  .max_context = settings.size(kContext, kMaxTokens)};
  // Nemotron-H calls its RMS norms layer norms.
  constexpr Key kLayerEpsilon = {nullptr, "attention.layer_norm_epsilon"};
  const std::optional<double> epsilon =
      settings.number(settings.has(kLayerEpsilon) ? kLayerEpsilon : kEpsilon, 0, 1);
  if (is_gguf && !epsilon) settings.refuse(kEpsilon, "a number");
  outline.norm_epsilon = static_cast<float>(epsilon.value_or(1e-6));
  outline.tied_embeddings = is_gguf ? settings.gguf_shape("output.weight").empty()
                                    : settings.boolean({"tie_word_embeddings"}).value_or(false);
  outline.has_spare_layer = read_spare_layers(settings) > 0;
  return outline;
}

int read_layer_count(const Settings& settings) {
  return settings.size(kLayers, kMaxCount) - read_spare_layers(settings);
}

bool any_layer_has(const Settings& settings, const std::string& gguf_tensor) {
  // Spare layers count, since a file may hold nothing else.
  for (int layer = 0, layers = settings.size(kLayers, kMaxCount); layer < layers; ++layer) {
    if (settings.layer_has(layer, gguf_tensor)) return true;
  }
  return false;
}

Transformer read_transformer(const Settings& settings, Key mlp_size) {
  Transformer model{.outline = read_outline(settings)};
  const std::optional<int> first_size = settings.first_size(mlp_size, kMaxWidth);
  model.mlp.size = first_size ? *first_size : settings.size(mlp_size, kMaxWidth);
  model.mlp.gate = read_gate(settings).value_or(Gate::silu);
  model.layers = read_layer_count(settings);
  model.attention = read_heads(settings, model.outline.hidden_size);
  read_ropes(settings, model);
  if (!settings.is_gguf()) return model;

  model.attention.qkv_bias = any_layer_has(settings, "attn_q.bias");
  model.attention.output_bias = any_layer_has(settings, "attn_output.bias");
  model.mlp.bias = any_layer_has(settings, "ffn_down.bias");
  read_multipliers(settings, model);
  read_window(settings, model);
  model.unrotated_layers =
      read_pattern(settings, "attention.rope_pattern", model.layers).value_or(LayerSet());
  return model;
}

std::optional<Gate> read_gate(const Settings& settings) {
  const Key key = {settings.string({"hidden_activation"}) ? "hidden_activation" : "hidden_act"};
  const std::optional<std::string> name = settings.string(key);
  if (!name) return std::nullopt;
  if (name == "silu" || name == "swish") return Gate::silu;
  if (name == "gelu_pytorch_tanh" || name == "gelu_new") return Gate::gelu;
  settings.refuse(key, R"("silu" or "gelu_pytorch_tanh")");
}

void read_attention_bias(const Settings& settings, Transformer& model) {
  if (const auto biased = settings.boolean({"attention_bias"})) {
    model.attention.qkv_bias = model.attention.output_bias = *biased;
  }
}

void read_mlp_bias(const Settings& settings, Transformer& model) {
  model.mlp.bias = settings.boolean({"mlp_bias"}).value_or(model.mlp.bias);
}

void interleave_heads_in_gguf(const Settings& settings, Transformer& model) {
  settings.require_usual({nullptr, "rope.dimension_count"}, model.attention.head_size,
                         "partial rotation in this family");
  model.attention.interleaved_in_gguf = true;
}

void read_multipliers(const Settings& settings, Transformer& model) {
  Outline& outline = model.outline;
  outline.embedding_scale = settings.scale({"embedding_multiplier", "embedding_scale"}).value_or(1);
  outline.logit_divisor = settings.scale({"logits_scaling", "logit_scale"}).value_or(1);
  model.residual_scale = settings.scale({"residual_multiplier", "residual_scale"}).value_or(1);
  model.attention.scale = settings.scale({"attention_multiplier", "attention.scale"});
}

void read_window(const Settings& settings, Transformer& model, const LayerSet& usual) {
  const Key window = {"sliding_window", "attention.sliding_window"};
  model.attention.window =
      settings.integer(window, settings.is_gguf() ? 0 : 1, kMaxTokens).value_or(0);
  model.unwindowed_layers =
      read_pattern(settings, "attention.sliding_window_pattern", model.layers).value_or(usual);
}

void read_optional_window(const Settings& settings, Transformer& model, const LayerSet& usual) {
  if (settings.boolean({"use_sliding_window"}).value_or(false)) read_window(settings, model, usual);
}

RopeConfig read_window_rope(const Settings& settings, const Transformer& model, RopeConfig usual) {
  usual.theta = settings.number({nullptr, "rope.freq_base_swa"}, 1, 1e15).value_or(usual.theta);
  return settings.window_rope(usual.size, model.outline.max_context, usual).value_or(usual);
}

void read_layer_types(const Settings& settings, Transformer& model) {
  if (model.attention.window == 0) return;
  if (const auto full = settings.marks("layer_types", model.layers, R"("full_attention")",
                                       R"("sliding_attention")")) {
    model.unwindowed_layers = set_of(*full);
  }
}

void read_qwen_window(const Settings& settings, Transformer& model) {
  LayerSet first_layers;
  first_layers.listed.resize(settings.integer({"max_window_layers"}, 0, kMaxCount).value_or(0));
  std::iota(first_layers.listed.begin(), first_layers.listed.end(), 0);
  read_optional_window(settings, model, first_layers);
  read_layer_types(settings, model);
}

std::optional<LayerSet> read_pattern(const Settings& settings, const char* key, int layers) {
  const std::vector<double> flags = settings.numbers({nullptr, key});
  if (flags.empty()) return std::nullopt;
  if (std::ssize(flags) < layers)
    return LayerSet{.period = settings.size({nullptr, key}, kMaxCount)};
  // Any further flags are those of spare layers.
  std::vector<bool> left_out(flags.begin(), flags.begin() + layers);
  left_out.flip();
  return set_of(left_out);
}

LayerSet set_of(const std::vector<bool>& marks) {
  LayerSet set;
  for (int layer = 0; layer < std::ssize(marks); ++layer) {
    if (marks[layer]) set.listed.push_back(layer);
  }
  return set;
}

void norm_outputs(LayerPlan& layer) {
  layer.mixer.output_norm = {"post_attention_layernorm.weight", "post_attention_norm.weight"};
  layer.feed_forward.norm = {"pre_feedforward_layernorm.weight", "ffn_norm.weight"};
  layer.feed_forward.output_norm = {"post_feedforward_layernorm.weight", "post_ffw_norm.weight"};
}

bool is_dense_layer(const Settings& settings, int layer) {
  const int step = settings.integer({"decoder_sparse_step"}, 1, kMaxCount).value_or(1);
  return (layer + 1) % step != 0 ||
         std::ranges::count(settings.numbers({"mlp_only_layers"}), layer) > 0 ||
         settings.layer_has(layer, "ffn_up.weight");
}

std::optional<ExpertsSpec> read_experts(const Settings& settings, Key size, Gate gate) {
  Key key = {"num_experts", "expert_count"};
  for (const char* name : {"n_routed_experts", "num_local_experts"}) {
    if (settings.has({name})) key.json = name;
  }
  const int count = settings.is_gguf() ? settings.size(key, kMaxCount)
                                       : settings.integer(key, 0, kMaxCount).value_or(0);
  if (count == 0) return std::nullopt;
  return ExpertsSpec{.count = count,
                     .chosen = settings.size({"num_experts_per_tok", "expert_used_count"}, count),
                     .size = settings.size(size, kMaxWidth),
                     .gate = gate};
}

ExpertsSpec read_sigmoid_experts(const Settings& settings, Gate gate) {
  settings.require_usual({"n_group", "expert_group_count"}, 1, "choosing experts by groups");
  settings.require_usual({nullptr, "expert_gating_func"}, 2, "any router but the sigmoid");
  std::optional<ExpertsSpec> spec =
      read_experts(settings, {"moe_intermediate_size", "expert_feed_forward_length"}, gate);
  if (!spec) settings.refuse({"num_experts"}, "at least 1");
  spec->sigmoid = true;
  spec->choice_bias = {"mlp.gate.e_score_correction_bias", "exp_probs_b.bias"};
  spec->normalised = settings.boolean({"norm_topk_prob", "expert_weights_norm"}).value_or(true);
  spec->scale = settings.scale({"routed_scaling_factor", "expert_weights_scale"}).value_or(1);
  return *spec;
}

Mamba2Spec read_mamba2(const Settings& settings, const Mamba2Keys& keys, int usual_width) {
  for (const char* key : {"time_step_limit", "mamba_dt_limit"}) {
    if (!settings.is_unbounded(key)) settings.refuse({key}, "from 0 to infinity");
  }
  const Key heads = {keys.heads, "ssm.time_step_rank"};
  Mamba2Spec spec{.groups = settings.size({keys.groups, "ssm.group_count"}, kMaxCount),
                  .heads = settings.size(heads, kMaxCount),
                  .state_size = settings.size({keys.state_size, "ssm.state_size"}, kMaxStateSide),
                  .taps = settings.size({keys.taps, "ssm.conv_kernel"}, kMaxTaps)};
  const int width =
      settings.integer({nullptr, "ssm.inner_size"}, 1, kMaxWidth).value_or(usual_width);
  spec.head_size = width / spec.heads;
  if (width % spec.heads != 0 || spec.head_size > kMaxStateSide || spec.heads % spec.groups != 0) {
    settings.refuse(heads, "a multiple of the groups that cuts the width into heads of up to " +
                               std::to_string(kMaxStateSide));
  }
  spec.convolution_bias = settings.boolean({keys.convolution_bias})
                              .value_or(any_layer_has(settings, "ssm_conv1d.bias"));
  spec.bias = settings.boolean({keys.bias}).value_or(any_layer_has(settings, "ssm_in.bias"));
  return spec;
}

std::vector<Respelling> granite_experts() {
  return {{"mlp.gate.weight", "block_sparse_moe.router.layer.weight"},
          {"mlp.experts.gate_up_proj", "block_sparse_moe.input_linear.weight"},
          {"mlp.experts.down_proj", "block_sparse_moe.output_linear.weight"}};
}

}  // namespace paceline::families
