#pragma once

#include <gtest/gtest.h>

#include <memory>

#include "backend/backend.h"
#include "backend/cuda/card.h"
#include "model/decoder.h"
#include "model/random_checkpoint.h"

namespace paceline {

/// Skips, saying why, where there is no card that the back end runs on.
class OnGpu : public testing::Test {
 protected:
  void SetUp() override {
    try {
      cuda::require_supported(cuda::find_card());
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    gpu = make_backend({.device = "cuda"});
  }

  std::unique_ptr<Backend> gpu;
};

/// Wide enough for kernels to hand each other operands, and for several rounds of tiles.
inline ModelConfig small_config(int head_size = 64) {
  return {.vocabulary = 1000,
          .hidden_size = 256,
          .mlp_size = 704,
          .layers = 2,
          .query_heads = 6,
          .kv_heads = 2,
          .head_size = head_size,
          .max_context = 2048};
}

inline std::unique_ptr<Model> random_model(Backend& backend, const ModelConfig& config,
                                           const ModelLimits& limits,
                                           WeightType weight_type = WeightType::bf16,
                                           KvType kv_type = KvType::f16) {
  auto weights = std::make_shared<Weights>(
      load_weights(backend, *make_random_checkpoint(config, 7), weight_type));
  return make_decoder(backend, std::move(weights), kv_type, limits);
}

}  // namespace paceline
