#pragma once

#include <filesystem>
#include <string>

namespace paceline {

struct RopeConfig {
  enum class Scaling { none, linear, llama3 };

  double theta = 10000;
  Scaling scaling = Scaling::none;
  double factor = 1;
  // Llama 3 slows only the wavelengths that are long beside the context it was first trained on.
  double low_frequency_factor = 1;
  double high_frequency_factor = 4;
  int original_context = 0;
};

/// A decoder's shape, whatever file it was read from.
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
};

/// Reads a folder's config.json. Refuses, by name, any setting that the decoder would get wrong.
ModelConfig read_model_config(const std::filesystem::path& folder);

}  // namespace paceline
