// Qwen3.5, 3.6 and 3.8, dense or with experts, and Qwen3-Next, which they grew out of. Three layers
// in four are recurrent.

#include "families/family.h"
#include "model/layers/delta_net.h"

namespace paceline::families {
namespace qwen_hybrid {
namespace {

constexpr Key kExpertSize = {"moe_intermediate_size", "expert_feed_forward_length"};

DeltaNetSpec read_delta_net(const Settings& settings) {
  constexpr Key kValueHeads = {"linear_num_value_heads", "ssm.time_step_rank"};
  constexpr Key kValueSize = {"linear_value_head_dim", "ssm.inner_size"};
  DeltaNetSpec spec{
      .key_heads = settings.size({"linear_num_key_heads", "ssm.group_count"}, kMaxCount),
      .value_heads = settings.size(kValueHeads, kMaxCount),
      .key_size = settings.size({"linear_key_head_dim", "ssm.state_size"}, kMaxStateSide),
      .taps = settings.size({"linear_conv_kernel_dim", "ssm.conv_kernel"}, kMaxTaps)};
  if (spec.value_heads % spec.key_heads != 0) {
    settings.refuse(kValueHeads, "a multiple of the number of key heads");
  }
  // GGUF gives the size of all the heads together.
  const int heads = settings.is_gguf() ? spec.value_heads : 1;
  const int size = settings.size(kValueSize, heads * kMaxStateSide);
  if (size % heads != 0) settings.refuse(kValueSize, "a multiple of the number of value heads");
  spec.value_size = size / heads;
  return spec;
}

LayerSet read_attention_layers(const Settings& settings, int layers) {
  if (const auto marks =
          settings.marks("layer_types", layers, R"("full_attention")", R"("linear_attention")")) {
    return set_of(*marks);
  }
  constexpr Key kInterval = {"full_attention_interval", "full_attention_interval"};
  return read_pattern(settings, "attention.recurrent_layers", layers)
      .value_or(LayerSet{settings.integer(kInterval, 1, kMaxCount).value_or(4)});
}

void refuse_variants(const Settings& settings) {
  if (read_gate(settings).value_or(Gate::silu) != Gate::silu)
    settings.refuse({"hidden_act"}, "silu");
  if (settings.boolean({"attn_output_gate"}) == false)
    settings.refuse({"attn_output_gate"}, "true");
  const std::string gate = settings.string({"output_gate_type"}).value_or("silu");
  if (gate != "silu" && gate != "swish") settings.refuse({"output_gate_type"}, "silu");
}

enum class Kind { dense, experts, next };

template <Kind kKind>
Architecture read(const Settings& settings) {
  refuse_variants(settings);
  Transformer model =
      kKind == Kind::experts ? read_transformer(settings, kExpertSize) : read_transformer(settings);
  model.outline.norm_offset = 1;
  model.attention.head_norms = model.attention.gated = true;
  read_attention_bias(settings, model);
  const LayerSet attention_layers = read_attention_layers(settings, model.layers);
  const int own_layers = model.layers;
  DeltaNetSpec recurrence = read_delta_net(settings);
  recurrence.keys_in_turn = settings.is_gguf() && kKind != Kind::next;

  std::optional<ExpertsSpec> mixture;
  if (kKind != Kind::dense) mixture = read_experts(settings, kExpertSize, Gate::silu);
  if (mixture) {
    mixture->normalised =
        kKind == Kind::experts || settings.boolean({"norm_topk_prob"}).value_or(true);
    mixture->shared_gate = true;
    mixture->shared_size = settings.size(
        {"shared_expert_intermediate_size", "expert_shared_feed_forward_length"}, kMaxWidth);
  }

  // One more layer than the model has, which is the one that drafts.
  model.layers = own_layers + 1;
  std::vector<LayerPlan> layers = model.plan();
  for (int layer = 0; layer <= own_layers; ++layer) {
    auto& [mixer, feed_forward, further] = layers[layer];
    if (layer < own_layers && !attention_layers.contains(layer))
      mixer.block = delta_net(recurrence);
    feed_forward.norm.gguf = "post_attention_norm.weight";
    const bool dense = kKind == Kind::next && is_dense_layer(settings, layer);
    if (mixture && !dense) feed_forward.block = experts(*mixture);
  }
  Architecture architecture(model.outline, std::span(layers).first(own_layers));
  architecture.prediction_layer = layers.back();
  return architecture;
}

std::string defaults_with(const std::string& more) {
  return R"({"max_position_embeddings": 32768, "num_attention_heads": 16, "head_dim": 256,
      "partial_rotary_factor": 0.25, "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128,
      "linear_value_head_dim": 128, "linear_num_key_heads": 16, "linear_num_value_heads": 32,
      "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512, )" +
         more + "}";
}

}  // namespace
}  // namespace qwen_hybrid

namespace qwen3_5 {
Family family() {
  return {{"qwen3_5_text", "qwen3_5"},
          {"qwen35"},
          qwen_hybrid::defaults_with(R"("vocab_size": 248320, "num_key_value_heads": 4)"),
          qwen_hybrid::read<qwen_hybrid::Kind::dense>};
}
}  // namespace qwen3_5

namespace qwen3_5_moe {
Family family() {
  return {{"qwen3_5_moe_text", "qwen3_5_moe"},
          {"qwen35moe"},
          qwen_hybrid::defaults_with(R"("vocab_size": 248320, "num_key_value_heads": 2,
              "num_experts": 256, "num_experts_per_tok": 8)"),
          qwen_hybrid::read<qwen_hybrid::Kind::experts>};
}
}  // namespace qwen3_5_moe

namespace qwen3_next {
Family family() {
  return {{"qwen3_next"},
          {"qwen3next"},
          qwen_hybrid::defaults_with(
              R"("num_key_value_heads": 2, "num_experts": 512, "num_experts_per_tok": 10)"),
          qwen_hybrid::read<qwen_hybrid::Kind::next>};
}
}  // namespace qwen3_next

}  // namespace paceline::families
