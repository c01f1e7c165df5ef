#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace paceline {

struct RopeConfig {
  enum class Scaling { none, linear, llama3, yarn, listed };

  double theta = 10000;
  Scaling scaling = Scaling::none;
  double factor = 1;
  // llama3 and yarn divide by `factor` the frequencies that make fewer turns than the first over
  // the original context, keep those that make more than the second, and blend those between.
  double low_frequency_factor = 1;
  double high_frequency_factor = 4;
  int original_context = 0;
  bool whole_pairs = true;  ///< Whether yarn widens its blend to whole pairs of elements.
  // With `listed`, each frequency has its own divisor. The long ones, if there are any, are used
  // when the context limit is above the original context.
  std::vector<float> short_factors;
  std::vector<float> long_factors;
  double magnitude = 1;  ///< Multiplies every cosine and sine.
};

/// What yarn, and what longrope, make RopeConfig::magnitude where a model does not say.
double yarn_magnitude(double factor, double strength = 1);
double longrope_magnitude(double factor, int original_context);

struct LayerSet {
  int period = 0;           ///< If not 0, the set has the last of each run of this many layers,
  std::vector<int> listed;  ///< and these.

  bool contains(int layer) const {
    return (period > 0 && (layer + 1) % period == 0) || std::ranges::count(listed, layer) > 0;
  }
};

/// A mixture of experts in place of the MLP. A checkpoint gives each expert's matrices on their own
/// (mlp.experts.7.up_proj), however its file stacks them, and the router as mlp.gate.
struct ExpertConfig {
  int count = 0;
  int chosen = 0;  ///< For each token.
  int mlp_size = 0;
  bool normalised = true;  ///< Whether the chosen experts' shares are scaled to add up to 1.
  LayerSet dense_layers;
};

enum class Activation { silu, gelu_tanh };

/// A decoder's shape, whatever file it was read from. The defaults are Llama's.
struct ModelConfig {
  std::string family = "llama";
  int vocabulary = 0;
  int hidden_size = 0;
  int mlp_size = 0;
  int layers = 0;
  int query_heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int max_context = 0;
  float norm_epsilon = 1e-6F;
  bool tied_embeddings = false;
  RopeConfig rope;

  int unrotated_size = 0;  ///< How many of a head's elements, its last, RoPE leaves alone.
  LayerSet unrotated_layers;

  int sliding_window = 0;  ///< If not 0, the most positions that a token sees, its own included.
  LayerSet unwindowed_layers;
  std::optional<RopeConfig> window_rope;  ///< For the layers with a window, if they have their own.

  bool qkv_bias = false;
  bool output_bias = false;  ///< On o_proj.
  bool mlp_bias = false;
  bool head_norms = false;  ///< q_norm and k_norm, over each head.
  /// Whether attention and the MLP also have a norm after them. The four norms are then
  /// input_, post_attention_, pre_feedforward_ and post_feedforward_layernorm.
  bool output_norms = false;
  float norm_offset = 0;       ///< Added to every norm's stored weights. GGUF has it added already.
  bool fused_tensors = false;  ///< qkv_proj and gate_up_proj, instead of their parts.
  Activation activation = Activation::silu;
  ExpertConfig experts;

  bool scaled_embeddings = false;  ///< By the root of hidden_size, as well as by the next.
  float embedding_scale = 1;
  std::optional<float> attention_scale;  ///< By default, one over the root of head_size.
  float residual_scale = 1;              ///< Of what attention and the MLP add.
  float logit_divisor = 1;

  bool has_window(int layer) const {
    return sliding_window > 0 && !unwindowed_layers.contains(layer);
  }
  bool has_experts(int layer) const {
    return experts.count > 0 && !experts.dense_layers.contains(layer);
  }
};

/// What all models of a family have in common, by its model_type in transformers: its biases, norms
/// and activation, which layers have no window or no RoPE, and whether it has a `window_rope`.
/// Sizes, `sliding_window`, `rope` and Granite's scales are left to the reader of a file.
std::optional<ModelConfig> family_traits(const std::string& model_type);

/// Reads a folder's config.json. Refuses, by name, any setting that the decoder would get wrong.
ModelConfig read_model_config(const std::filesystem::path& folder);

}  // namespace paceline
