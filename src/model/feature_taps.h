#pragma once

#include <memory>
#include <vector>

#include "backend/backend.h"
#include "model/feature_store.h"
#include "model/model.h"
#include "model/weights.h"

namespace paceline {

using FeatureStores = std::vector<std::shared_ptr<FeatureStore>>;

/// Carries hidden states from a decoder's passes into the stores that want them.
class FeatureTaps {
 public:
  FeatureTaps(Backend& backend, const Weights& weights, const ModelLimits& limits,
              const CacheLayout& layout, FeatureStores stores);

  /// Whether every row must get as far as the final norm.
  bool want_every_output() const { return every_output_; }

  // These two are called inside a pass. The layer after the last is the final norm.
  void tap_input(Pass& pass, int layer, const Rows& residual, int rows);
  /// For a pass in which only the logit rows get that far.
  void tap_output(Pass& pass, const Rows& residual, int logit_rows);

  /// Stores what was tapped in the batch's pass.
  void store(const Batch& batch);
  /// Follows the edits of the full group.
  void edit(const CacheEdits& edits);
  /// Appends what each store keeps beside a block of that group.
  void list_memory(BlockId block, std::vector<std::span<std::byte>>& pieces) const;

 private:
  struct Tap {
    FeatureStore* store;
    int part;
    int layer;
    std::unique_ptr<Rows> rows;
  };

  Backend& backend_;
  const Weights& weights_;
  FeatureStores stores_;
  std::vector<Tap> taps_;
  bool every_output_ = false;
  std::vector<float> values_;
};

}  // namespace paceline
