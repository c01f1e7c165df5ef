#pragma once

#include <array>
#include <cstdint>

#include "base/batch.h"

namespace paceline {

/// What the time of a forward pass depends on.
struct PassSize {
  int rows = 0;
  int logit_rows = 0;
  std::int64_t attended = 0;  ///< Each row's context, summed.
  std::int64_t cached = 0;    ///< Each sequence's context, summed: the keys and values to read.
};

PassSize size_of(const Batch& batch);

/// Learns, from the passes that ran, how long any pass takes.
///
/// The time is a *pace*, which follows the machine's load quickly, times a sum of terms with
/// non-negative weights, which are fitted slowly. Some terms count only the rows past a threshold,
/// since the first rows hide behind the reading of the weights. Until a size has been seen its
/// cost is guessed low, so that it gets tried.
class CostModel {
 public:
  CostModel();

  void observe(const PassSize& size, double measured);
  /// Never falls as a size grows.
  double seconds(const PassSize& size) const;

 private:
  static constexpr int kTerms = 12;
  using Terms = std::array<double, kTerms>;

  static Terms terms_of(const PassSize& size);
  void refit();

  double pace_ = 0.02;
  bool observed_ = false;
  Terms weights_{};
  // The normal equations of a least-squares fit to relative errors.
  std::array<Terms, kTerms> products_{};
  Terms targets_{};
};

}  // namespace paceline
