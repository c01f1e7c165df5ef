#include "backend/cpu/logit_scan.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/numbers.h"

namespace paceline::cpu {

bool LogitScan::scan(std::span<const float> logits) {
  logits_ = logits;
  maxima_.resize(divide_up(logits.size(), kLogitChunk));
  kernels_->chunk_maxima(logits, maxima_.data());
  if (std::ranges::any_of(maxima_, [](float x) { return std::isnan(x); })) return false;
  greatest_ = std::ranges::max(maxima_);
  return std::isfinite(greatest_);
}

TokenId LogitScan::best() const {
  const auto chunk = std::ranges::find(maxima_, greatest_) - maxima_.begin();
  const auto found = std::find(logits_.begin() + chunk * kLogitChunk, logits_.end(), greatest_);
  return static_cast<TokenId>(found - logits_.begin());
}

void LogitScan::collect(float floor, std::vector<Candidate>& candidates) const {
  floor = std::max(floor, std::numeric_limits<float>::lowest());
  candidates.clear();
  for_chunks_reaching(floor, [&, logits = logits_.data()](int first, int end, float /*greatest*/) {
    for (TokenId token = first; token < end; ++token) {
      if (logits[token] >= floor) candidates.push_back({logits[token], token});
    }
  });
}

void LogitScan::select(int count, bool keep_ties, std::vector<Candidate>& candidates) {
  // If `count` chunks reach some logit, then at least `count` tokens do.
  float floor = -std::numeric_limits<float>::infinity();
  if (count <= std::ssize(maxima_)) {
    ranked_maxima_ = maxima_;
    std::ranges::nth_element(ranked_maxima_, ranked_maxima_.begin() + (count - 1), std::greater{});
    floor = ranked_maxima_[count - 1];
  }
  collect(floor, candidates);
  if (std::ssize(candidates) <= count) return;

  const auto last = candidates.begin() + (count - 1);
  std::nth_element(candidates.begin(), last, candidates.end(), kRanksAbove);
  const auto dropped = [&](const Candidate& other) {
    return !keep_ties || other.logit < last->logit;
  };
  candidates.erase(std::remove_if(last + 1, candidates.end(), dropped), candidates.end());
}

}  // namespace paceline::cpu
