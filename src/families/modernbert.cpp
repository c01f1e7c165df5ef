#include "families/encoders.h"
#include "families/family.h"
#include "model/layers/encoder_mlp.h"
#include "model/layers/two_way_attention.h"

namespace paceline::families::modernbert {
namespace {

constexpr const char* kDefaults = R"({
    "max_position_embeddings": 8192, "norm_eps": 1e-5, "local_attention": 128,
    "global_attn_every_n_layers": 3, "rope_theta": 160000})";

bool flag(const Settings& settings, const char* key) { return settings.boolean({key}) == true; }

bool is_silu(const Settings& settings, const char* key) {
  const std::string name = settings.string({key}).value_or("gelu");
  if (name != "gelu" && name != "silu") settings.refuse({key}, R"("gelu" or "silu")");
  return name == "silu";
}

/// Every third layer sees the whole text. The others have a window, and a RoPE of their own.
std::vector<TwoWayAttentionSpec> read_attention(const Settings& settings,
                                                const EncoderSizes& sizes) {
  const int size = sizes.heads.head_size;
  const int context = sizes.outline.max_context;
  if (size % 2 != 0) settings.refuse({"num_attention_heads"}, "such that a head's size is even");
  if (settings.has({"rope_scaling"})) settings.refuse({"rope_scaling"}, "null");
  RopeConfig global = settings.rope(size, context);
  if (!settings.has({"rope_parameters"})) {
    global.theta = settings.number({"global_rope_theta"}, 2, 1e15).value_or(global.theta);
  }
  RopeConfig local{.size = size};
  local.theta = settings.number({"local_rope_theta"}, 2, 1e15).value_or(local.theta);
  local = settings.window_rope(size, context, local).value_or(local);

  const int reach = settings.size({"local_attention"}, kMaxTokens) / 2;
  if (reach == 0) settings.refuse({"local_attention"}, "at least 2");
  const int period = settings.size({"global_attn_every_n_layers"}, kMaxCount);
  const auto listed =
      settings.marks("layer_types", sizes.layers, R"("full_attention")", R"("sliding_attention")");
  std::vector<TwoWayAttentionSpec> layers(
      sizes.layers, {.heads = sizes.heads,
                     .qkv = {{{"attn.Wqkv.weight"}, 3 * sizes.outline.hidden_size}},
                     .output = {"attn.Wo.weight"}});
  for (int layer = 0; layer < sizes.layers; ++layer) {
    const bool is_global = listed ? (*listed)[layer] : layer % period == 0;
    TwoWayAttentionSpec& spec = layers[layer];
    spec.heads.qkv_bias = spec.heads.output_bias = flag(settings, "attention_bias");
    spec.heads.rope = is_global ? global : local;
    spec.reach = is_global ? 0 : reach;
    // The first layer's input has just had the embedding's norm.
    if (layer > 0) spec.norms.before = {"attn_norm", flag(settings, "norm_bias")};
  }
  return layers;
}

Architecture read(const Settings& settings) {
  const EncoderSizes sizes = read_encoder_sizes(settings, "norm_eps");
  const bool norm_bias = flag(settings, "norm_bias");
  const BlockMaker feed_forward = encoder_mlp(
      {.size = sizes.mlp_size,
       .activation = is_silu(settings, "hidden_activation") ? Gate::silu : Gate::exact_gelu,
       .gated = true,
       .bias = flag(settings, "mlp_bias"),
       .up = {"mlp.Wi.weight"},
       .down = {"mlp.Wo.weight"},
       .norms = {.before = {"mlp_norm", norm_bias}}});
  std::vector<LayerPlan> layers;
  for (const TwoWayAttentionSpec& spec : read_attention(settings, sizes)) {
    layers.push_back({.mixer = {two_way_attention(spec)}, .feed_forward = {feed_forward}});
  }

  Architecture architecture(sizes.outline, layers, {.layer_prefix = "layers."});
  PoolingSpec& pooling = start_pooling(architecture, "embeddings.tok_embeddings.weight");
  pooling.both_ways = true;
  Declarations declare(architecture, "", 0, 1);
  pooling.tables.norm = LayerNorm({"embeddings.norm", norm_bias}, declare);
  pooling.final_norm = LayerNorm({"final_norm", norm_bias}, declare);
  return architecture;
}

void add_classifier(const Settings& settings, Architecture& architecture) {
  using enum PoolingStage::Activation;
  const std::string mode = settings.string({"classifier_pooling"}).value_or("cls");
  if (mode != "cls" && mode != "mean")
    settings.refuse({"classifier_pooling"}, R"("cls" or "mean")");
  architecture.pooling->mode = mode == "cls" ? PoolingMode::first : PoolingMode::mean;
  PoolingStage& dense = add_stage(architecture, "head.dense", architecture.hidden_size,
                                  flag(settings, "classifier_bias"),
                                  is_silu(settings, "classifier_activation") ? silu : gelu);
  Declarations declare(architecture, "", 0, 1);
  dense.norm = LayerNorm({"head.norm", flag(settings, "norm_bias")}, declare);
  add_stage(architecture, "classifier", 1, true, none);
}

}  // namespace

Family family() {
  return {.model_types = {"modernbert"},
          .defaults = kDefaults,
          .read = read,
          .gives = Family::Gives::vectors,
          .add_classifier = add_classifier};
}

}  // namespace paceline::families::modernbert
