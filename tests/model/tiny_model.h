#pragma once

#include <random>
#include <vector>

#include "model/decoder.h"
#include "model/random_checkpoint.h"

namespace paceline {

/// No size is a multiple of a kernel's tile.
inline ModelConfig tiny_config() {
  return {.vocabulary = 301,
          .hidden_size = 72,
          .mlp_size = 150,
          .layers = 2,
          .query_heads = 6,
          .kv_heads = 2,
          .head_size = 16,
          .max_context = 512};
}

inline std::unique_ptr<Model> make_tiny_model(Backend& backend, const ModelLimits& limits,
                                              WeightType weights = WeightType::q8,
                                              KvType kv = KvType::q8) {
  const auto checkpoint = make_random_checkpoint(tiny_config(), 1);
  return make_decoder(
      backend, std::make_shared<Weights>(load_weights(backend, *checkpoint, weights)), kv, limits);
}

inline std::vector<TokenId> random_tokens(int count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) token = static_cast<TokenId>(random() % tiny_config().vocabulary);
  return tokens;
}

}  // namespace paceline
