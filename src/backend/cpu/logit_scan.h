#pragma once

#include <span>
#include <vector>

#include "backend/cpu/kernels.h"

namespace paceline::cpu {

struct Candidate {
  float logit;
  TokenId token;
};

/// Higher logits first, and then lower ids.
inline constexpr auto kRanksAbove = [](const Candidate& a, const Candidate& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
};

/// One pass over a row of logits finds the greatest of each chunk. Later questions then look only
/// into the few chunks that can hold their answer.
class LogitScan {
 public:
  explicit LogitScan(const Kernels& kernels) : kernels_(&kernels) {}

  /// Returns false if the row holds NaN or +infinity, or nothing but -infinity.
  bool scan(std::span<const float> logits);

  std::span<const float> logits() const { return logits_; }
  float greatest() const { return greatest_; }
  /// The lowest token that has the greatest logit.
  TokenId best() const;
  /// The sum of exp((logit - greatest) * sharpness).
  double total_mass(float sharpness) const {
    return kernels_->total_mass(logits_, greatest_, sharpness);
  }

  /// Calls `visit(first, end, greatest)` for each chunk of tokens that reaches `floor`.
  template <class Visit>
  void for_chunks_reaching(float floor, Visit visit) const {
    const int count = static_cast<int>(logits_.size());
    for (int first = 0; first < count; first += kLogitChunk) {
      const float greatest = maxima_[first / kLogitChunk];
      if (greatest >= floor) visit(first, std::min(count, first + kLogitChunk), greatest);
    }
  }

  /// Every token that reaches `floor`, in no order, and none at -infinity.
  void collect(float floor, std::vector<Candidate>& candidates) const;
  /// The `count` best tokens, in no order, and with `keep_ties` all that are tied with the last.
  void select(int count, bool keep_ties, std::vector<Candidate>& candidates);

 private:
  const Kernels* kernels_;
  std::span<const float> logits_;
  float greatest_ = 0;
  std::vector<float> maxima_;
  std::vector<float> ranked_maxima_;
};

}  // namespace paceline::cpu
