#pragma once

#include <algorithm>

#include "draft/drafter.h"

namespace paceline {

/// How long answers have lately been.
class AnswerLengths {
 public:
  void record(const SequenceView& ended) { usual_ += kGain * (made(ended) - usual_); }

  /// One that has gone on for long is likely to go on longer.
  double tokens_left(const SequenceView& sequence) const {
    const double half = made(sequence) / 2;
    return std::min<double>(sequence.remaining, std::max(usual_ - half, half));
  }

 private:
  static constexpr double kGain = 0.2;

  static double made(const SequenceView& sequence) {
    return static_cast<double>(sequence.tokens.size()) - sequence.prompt_length;
  }

  double usual_ = 128;
};

/// What a network would save on each token, at the present load, if it had caught up. That is what
/// catching up has to be paid from.
class Payback {
 public:
  /// A step's tokens a second without the network, and as foreseen after one pass of it.
  void foresee(double without, double with) {
    // A step weighs as many tokens as it makes.
    saved_ += kGain * (share_saved(without, std::max(with, without)) - saved_);
    rate_ += kGain * (without - rate_);
  }

  /// The same, for a step in which it served every sequence, and the rate after all its passes.
  void compare(double without, double foreseen, double achieved) {
    foreseen_ = kMemory * foreseen_ + share_saved(without, foreseen);
    achieved_ = kMemory * achieved_ + share_saved(without, achieved);
  }

  double seconds_per_token() const {
    const double yield = (std::max(achieved_, 0.0) + kUsualYield * kTrust) / (foreseen_ + kTrust);
    return rate_ > 0 ? saved_ / rate_ * yield : 0;
  }

 private:
  static constexpr double kGain = 0.1;
  static constexpr double kMemory = 0.99;
  /// Later passes run only where they pay, and are taken to save as much again as the first.
  static constexpr double kUsualYield = 2;
  static constexpr double kTrust = 1;

  static double share_saved(double without, double with) { return 1 - without / with; }

  double saved_ = 0;
  double rate_ = 0;
  double foreseen_ = 0;
  double achieved_ = 0;
};

}  // namespace paceline
