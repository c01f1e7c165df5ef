#pragma once

#include <gtest/gtest.h>

#include <memory>

#include "backend/backend.h"
#include "backend/cuda/card.h"
#include "model/decoder.h"
#include "model/random_checkpoint.h"
#include "model/transformer.h"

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
inline Transformer small_llama(int head_size = 64) {
  return llama_of({1000, 256, 704, 2, 6, 2, head_size, 2048});
}

inline Architecture small_config() { return small_llama().build(); }

inline std::unique_ptr<Model> random_model(Backend& backend, const Architecture& shape,
                                           const ModelLimits& limits,
                                           WeightType weight_type = WeightType::bf16,
                                           KvType kv_type = KvType::f16) {
  auto weights = std::make_shared<Weights>(
      load_weights(backend, shape, *make_random_checkpoint(shape, 7), weight_type));
  return make_decoder(backend, std::move(weights), {.kv_type = kv_type, .flat = true}, limits);
}

}  // namespace paceline
