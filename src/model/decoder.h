#pragma once

#include <memory>

#include "backend/backend.h"
#include "model/feature_taps.h"
#include "model/model.h"
#include "model/weights.h"

namespace paceline {

/// What one block of the pool costs, over all layers.
std::size_t kv_block_bytes(const Backend& backend, const ModelConfig& config, KvType type);

/// What a decoder's activations and logits take.
std::size_t activation_bytes(const ModelConfig& config, const ModelLimits& limits);

/// The transformer decoder, written once over a back end's operations. Its passes also fill
/// `features`.
std::unique_ptr<Model> make_decoder(Backend& backend, std::shared_ptr<const Weights> weights,
                                    KvType kv_type, const ModelLimits& limits,
                                    FeatureStores features = {});

}  // namespace paceline
