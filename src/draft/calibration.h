#pragma once

#include <algorithm>
#include <cstdint>

namespace paceline {

/// Corrects one kind of a drafter's scores by how often such guesses have really been right.
class Calibration {
 public:
  float chance(float score) const {
    return std::min(0.98F, score * (hits_ + kTrust) / (promised_ + kTrust));
  }

  // Since the start.
  std::int64_t tries() const { return all_tries_; }
  std::int64_t hits() const { return all_hits_; }

  void record(float score, bool hit) {
    promised_ = kMemory * promised_ + score;
    hits_ = kMemory * hits_ + (hit ? 1 : 0);
    ++all_tries_;
    all_hits_ += hit ? 1 : 0;
  }

 private:
  static constexpr float kTrust = 1.5F;  ///< How many hits' worth of evidence the score itself is.
  static constexpr float kMemory = 0.99F;

  float promised_ = 0;
  float hits_ = 0;
  std::int64_t all_tries_ = 0;
  std::int64_t all_hits_ = 0;
};

}  // namespace paceline
