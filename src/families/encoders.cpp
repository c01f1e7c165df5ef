#include "families/encoders.h"

#include "model/layers/encoder_mlp.h"
#include "model/layers/two_way_attention.h"

namespace paceline::families {
namespace {

/// Rounding the values' weights in so many last layers would make a third of a vector's error.
constexpr int kLayersWithF32Values = 3;

LayerPlan bert_layer(const EncoderSizes& sizes, int layer) {
  const int width = sizes.outline.hidden_size;
  AttentionSpec heads = sizes.heads;
  heads.qkv_bias = heads.output_bias = true;
  return {
      .mixer = {two_way_attention({.heads = heads,
                                   .qkv = {{{"attention.self.query.weight"}, width},
                                           {{"attention.self.key.weight"}, width},
                                           {{"attention.self.value.weight"}, width}},
                                   .has_f32_values = layer >= sizes.layers - kLayersWithF32Values,
                                   .output = {"attention.output.dense.weight"},
                                   .norms = {.after = {"attention.output.LayerNorm"}}})},
      .feed_forward = {encoder_mlp({.size = sizes.mlp_size,
                                    .bias = true,
                                    .up = {"intermediate.dense.weight"},
                                    .down = {"output.dense.weight"},
                                    .norms = {.after = {"output.LayerNorm"}}})}};
}

}  // namespace

EncoderSizes read_encoder_sizes(const Settings& settings, const char* epsilon_key) {
  const int width = settings.size({"hidden_size"}, kMaxWidth);
  const int heads = settings.size({"num_attention_heads"}, kMaxCount);
  if (width % heads != 0) settings.refuse({"num_attention_heads"}, "a divisor of hidden_size");
  const std::optional<double> epsilon = settings.number({epsilon_key}, 0, 1);
  if (!epsilon) settings.refuse({epsilon_key}, "a number");
  return {.outline = {.vocabulary = settings.vocabulary(),
                      .hidden_size = width,
                      .max_context = settings.size({"max_position_embeddings"}, kMaxTokens),
                      .norm_epsilon = static_cast<float>(*epsilon)},
          .layers = settings.size({"num_hidden_layers"}, kMaxCount),
          .mlp_size = settings.size({"intermediate_size"}, kMaxWidth),
          .heads = {.query_heads = heads, .kv_heads = heads, .head_size = width / heads}};
}

Architecture read_bert(const Settings& settings, std::optional<TokenId> padding) {
  for (const auto& [key, usual] :
       {std::pair("hidden_act", "gelu"), std::pair("position_embedding_type", "absolute")}) {
    if (settings.string({key}).value_or(usual) != usual) {
      settings.refuse({key}, '"' + std::string(usual) + '"');
    }
  }
  if (settings.boolean({"is_decoder"}) == true) settings.refuse({"is_decoder"}, "false");
  EncoderSizes sizes = read_encoder_sizes(settings, "layer_norm_eps");
  const int positions = sizes.outline.max_context;
  if (padding) sizes.outline.max_context -= *padding + 1;
  if (sizes.outline.max_context < 1) settings.refuse({"pad_token_id"}, "below the last position");

  std::vector<LayerPlan> layers;
  layers.reserve(sizes.layers);
  for (int layer = 0; layer < sizes.layers; ++layer) layers.push_back(bert_layer(sizes, layer));
  Architecture architecture(sizes.outline, layers, {.layer_prefix = "encoder.layer."});
  PoolingSpec& pooling = start_pooling(architecture, "embeddings.word_embeddings.weight");
  pooling.both_ways = true;
  pooling.tables.types = add_table(architecture, "embeddings.token_type_embeddings.weight",
                                   settings.size({"type_vocab_size"}, kMaxCount));
  pooling.tables.positions =
      add_table(architecture, "embeddings.position_embeddings.weight", positions);
  pooling.tables.padding = padding;
  Declarations declare(architecture, "", 0, 1);
  pooling.tables.norm = LayerNorm({"embeddings.LayerNorm"}, declare);
  return architecture;
}

}  // namespace paceline::families
