#pragma once

#include <memory>

#include "model/cache_stores.h"
#include "model/model.h"
#include "model/weights.h"

namespace paceline {

/// An architecture with a PoolingSpec as a model. In place of a row's logits it has the vector of
/// that row's sequence, which any draw gets as Pick::pooled.
std::unique_ptr<Model> make_pooler(Backend& backend, std::shared_ptr<const Weights> weights,
                                   const CacheOptions& cache, const ModelLimits& limits);

}  // namespace paceline
