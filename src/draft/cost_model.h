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

  bool operator==(const PassSize&) const = default;
};

PassSize size_of(const Batch& batch);

/// A pass reads only the experts that its rows choose, so its first few rows are the dearest.
struct ExpertReads {
  double chosen = 0;  ///< The share of the experts that one row reads.
  double passes = 0;  ///< The bytes of all experts, over the bytes that a pass of one row reads.
};

/// Learns, from the passes that ran, how long any pass takes.
///
/// The time is a sum of terms with non-negative weights. Each span of rows has a slope of its own,
/// so the curve may have any rising shape: rows that hide behind the reading of the weights, a
/// stair at each tile, a plateau where other kernels take over. A Kalman filter keeps the weights.
/// It tells the machine's drift, which moves them all together, from the curve's shape, and knows
/// how unsure it is of the sizes that have not run lately.
class CostModel {
 public:
  CostModel() : CostModel(ExpertReads{}) {}
  explicit CostModel(const ExpertReads& experts);

  void observe(const PassSize& size, double measured);
  /// Never falls as a size grows.
  double seconds(const PassSize& size) const;
  /// What growing a pass adds to its time. It is guessed low while unsure, so that it gets tried.
  double hoped_extra_seconds(const PassSize& size, const PassSize& grown) const;

  /// The fewest rows of a prompt that are worth a pass, however long the streams then wait.
  int least_prompt_rows() const { return least_prompt_rows_; }

 private:
  /// Each span of rows starts after one of these. A row that starts a tile has one to itself.
  static constexpr std::array kKnots = {1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13,
                                        14, 15, 16, 17, 24, 25, 32, 33, 48, 49, 64, 128};
  enum Term { kFirstRow, kExperts, kLogitRows, kAttended, kCached, kFirstSpan };
  static constexpr int kTerms = kFirstSpan + static_cast<int>(kKnots.size());
  using Terms = std::array<double, kTerms>;

  struct Belief {
    Terms weights{};
    std::array<Terms, kTerms> covariance{};
  };
  struct Observation {
    PassSize size;
    double seconds = 0;
  };

  static Belief prior_of(const ExpertReads& experts);
  Terms terms_of(const PassSize& size) const;
  void start_from(const Observation& first);
  void let_time_pass();
  void correct(const Terms& terms, double measured, double outlier);
  void keep_weights_positive();

  double chosen_share_;
  Belief prior_;  ///< In passes of one row.
  Belief belief_;
  PassSize smallest_;
  Observation largest_;
  double noise_;  ///< The mean square of the relative errors.
  double last_error_ = 0;
  int least_prompt_rows_;
};

}  // namespace paceline
