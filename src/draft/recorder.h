#pragma once

#include <filesystem>
#include <memory>

#include "draft/drafter.h"
#include "model/feature_store.h"
#include "model/weights.h"

// What `--draft record:FOLDER` writes, for training a head. See docs/training.md.

namespace paceline {

/// A store of every row's EAGLE-3 features, and then its final state.
std::shared_ptr<FeatureStore> make_recorded_features(const Architecture& target);

/// Writes the model's embedding, its head and the settings that a trainer needs.
void record_model(Backend& backend, const Weights& weights, const FeatureStore& features,
                  int context, const std::filesystem::path& folder);

/// It guesses nothing. When a sequence ends, it writes its tokens and their features.
std::unique_ptr<Drafter> make_recorder(std::shared_ptr<const FeatureStore> features,
                                       std::filesystem::path folder);

}  // namespace paceline
