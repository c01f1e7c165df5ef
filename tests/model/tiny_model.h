#pragma once

#include <random>
#include <vector>

#include "model/decoder.h"
#include "model/random_checkpoint.h"
#include "model/transformer.h"

namespace paceline {

/// No size is a multiple of a kernel's tile.
inline Transformer tiny_llama() { return llama_of({301, 72, 150, 2, 6, 2, 16, 512}); }

inline std::unique_ptr<Model> make_tiny_model(Backend& backend, const ModelLimits& limits,
                                              WeightType weights = WeightType::q8,
                                              KvType kv = KvType::q8) {
  const Architecture shape = tiny_llama().build();
  const auto packed = std::make_shared<Weights>(
      load_weights(backend, shape, *make_random_checkpoint(shape, 1), weights));
  return make_decoder(backend, packed, {kv}, limits);
}

inline std::vector<TokenId> random_tokens(int count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens)
    token = static_cast<TokenId>(random() % tiny_llama().outline.vocabulary);
  return tokens;
}

}  // namespace paceline
