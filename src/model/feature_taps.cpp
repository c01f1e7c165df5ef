#include "model/feature_taps.h"

#include <algorithm>
#include <utility>

namespace paceline {

FeatureTaps::FeatureTaps(Backend& backend, const Weights& weights, const ModelLimits& limits,
                         const CacheLayout& layout, FeatureStores stores)
    : backend_(backend), weights_(weights), stores_(std::move(stores)) {
  for (const auto& store : stores_) {
    every_output_ |= store->every_output();
    store->reserve(layout.capacity(0) + limits.scratch_blocks());
    for (int part = 0; part < std::ssize(store->layers()); ++part) {
      taps_.push_back({store.get(), part, store->layers()[part],
                       backend.make_rows(limits.rows, weights.architecture.hidden_size)});
    }
  }
}

void FeatureTaps::tap_input(Pass& pass, int layer, const Rows& residual, int rows) {
  const Architecture& architecture = weights_.architecture;
  const bool is_output = layer == architecture.layer_count();
  for (const Tap& tap : taps_) {
    if (tap.layer != layer) continue;
    backend_.scale(pass, {.input = &residual,
                          .norm = is_output ? &weights_.final_norm() : nullptr,
                          .norm_epsilon = architecture.norm_epsilon,
                          .factor = is_output ? architecture.logit_divisor : 1,
                          .output = tap.rows.get(),
                          .rows = rows});
  }
}

void FeatureTaps::tap_output(Pass& pass, const Rows& residual, int logit_rows) {
  if (!every_output_) tap_input(pass, weights_.architecture.layer_count(), residual, logit_rows);
}

void FeatureTaps::store(const Batch& batch) {
  const std::size_t width = weights_.architecture.hidden_size;
  for (const Tap& tap : taps_) {
    const bool only_logit_rows = !every_output_ && tap.layer == weights_.architecture.layer_count();
    if (only_logit_rows) {
      // The other rows' slots must not keep what an earlier request left there.
      values_.assign(width, 0);
      for (const Batch::Row& row : batch.rows()) tap.store->write(row.slot, tap.part, values_);
    }
    const int count = only_logit_rows ? batch.logit_count() : batch.row_count();
    values_.resize(count * width);
    backend_.read_rows(*tap.rows, values_);
    for (int i = 0; i < count; ++i) {
      const Slot slot = batch.rows()[only_logit_rows ? batch.logit_rows()[i] : i].slot;
      tap.store->write(slot, tap.part, std::span(values_).subspan(i * width, width));
    }
  }
}

void FeatureTaps::list_memory(BlockId block, std::vector<std::span<std::byte>>& pieces) const {
  for (const auto& store : stores_) pieces.push_back(store->memory(block));
}

void FeatureTaps::edit(const CacheEdits& edits) {
  for (const auto& store : stores_) store->edit(edits);
}

}  // namespace paceline
