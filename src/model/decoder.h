#pragma once

#include <memory>

#include "backend/backend.h"
#include "model/cache_stores.h"
#include "model/feature_taps.h"
#include "model/model.h"
#include "model/weights.h"

namespace paceline {

/// An estimate of what a decoder's pass needs beside its cache: activations and logits.
std::size_t working_bytes(const Architecture& architecture, const ModelLimits& limits);

/// Any architecture as a language model: its embedding, its layers and its head, over a back end's
/// operations. Its passes also fill `features`.
std::unique_ptr<Model> make_decoder(Backend& backend, std::shared_ptr<const Weights> weights,
                                    const CacheOptions& cache, const ModelLimits& limits,
                                    FeatureStores features = {});

}  // namespace paceline
