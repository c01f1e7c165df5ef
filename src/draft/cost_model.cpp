#include "draft/cost_model.h"

#include <algorithm>
#include <numeric>

namespace paceline {
namespace {

/// What a term's weight is taken to be before any evidence, in passes of one row, and how far off
/// that may be.
struct Prior {
  double weight;
  double spread;
};

constexpr Prior kPriors[] = {{1, 1},       {0.008, 0.05},  {0, 0.05},    {0, 0.05},
                             {0.01, 0.05}, {0.01, 0.05},   {0.02, 0.05}, {0, 0.02},
                             {0, 0.02},    {0.002, 0.004}, {1e-5, 3e-5}, {1e-4, 2e-4}};

constexpr double kTimingNoise = 0.08;
constexpr double kMemory = 0.998;  ///< What is left of an observation after each later one.
constexpr double kPaceGain = 0.2;

}  // namespace

PassSize size_of(const Batch& batch) {
  PassSize size{.rows = batch.row_count(), .logit_rows = batch.logit_count()};
  for (const Batch::Row& row : batch.rows()) size.attended += row.position + 1;
  for (const Batch::Sequence& sequence : batch.sequences()) size.cached += sequence.length();
  return size;
}

CostModel::Terms CostModel::terms_of(const PassSize& size) {
  const auto rows_past = [&](int threshold) -> double {
    return std::max(0, size.rows - threshold);
  };
  return {1,
          rows_past(0),
          rows_past(2),
          rows_past(4),
          rows_past(8),
          rows_past(12),
          rows_past(16),
          rows_past(32),
          rows_past(128),
          static_cast<double>(size.logit_rows),
          static_cast<double>(size.attended),
          static_cast<double>(size.cached)};
}

CostModel::CostModel() { std::ranges::transform(kPriors, weights_.begin(), &Prior::weight); }

double CostModel::seconds(const PassSize& size) const {
  const Terms terms = terms_of(size);
  return pace_ * std::inner_product(terms.begin(), terms.end(), weights_.begin(), 0.0);
}

void CostModel::observe(const PassSize& size, double measured) {
  if (!(measured > 0)) return;
  if (!observed_) pace_ *= measured / seconds(size);
  observed_ = true;

  // Dividing by the measured time also keeps a pass that was interrupted from weighing much.
  Terms terms = terms_of(size);
  for (double& term : terms) term *= pace_ / measured;
  for (int i = 0; i < kTerms; ++i) {
    targets_[i] = kMemory * targets_[i] + terms[i];
    for (int j = 0; j < kTerms; ++j)
      products_[i][j] = kMemory * products_[i][j] + terms[i] * terms[j];
  }
  refit();
  pace_ *= 1 + kPaceGain * (std::clamp(measured / seconds(size), 0.5, 1.5) - 1);
}

/// Coordinate descent from the last fit, which also makes the bounds trivial to keep.
void CostModel::refit() {
  for (int sweep = 0; sweep < 30; ++sweep) {
    for (int i = 0; i < kTerms; ++i) {
      const double pull = kTimingNoise * kTimingNoise / (kPriors[i].spread * kPriors[i].spread);
      const double fitted =
          std::inner_product(weights_.begin(), weights_.end(), products_[i].begin(), 0.0);
      const double slope = targets_[i] - fitted + pull * (kPriors[i].weight - weights_[i]);
      // The constant term stays positive, so that no pass is ever free.
      weights_[i] = std::max(i == 0 ? 1e-3 : 0, weights_[i] + slope / (products_[i][i] + pull));
    }
  }
}

}  // namespace paceline
