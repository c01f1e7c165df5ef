#pragma once

#include <algorithm>
#include <cstdint>

#include "paceline/types.h"

namespace paceline::grammar {

inline constexpr int kMaxStates = 250'000;

/// The constraint is sound, but passes a limit. A simpler reading of it might not.
class TooComplex : public Error {
 public:
  explicit TooComplex(const std::string& why)
      : Error(ErrorKind::invalid_argument, "the constraint is too complex: " + why) {}
};

/// Bounds the time and memory of one compilation, whose automata could grow exponentially. It
/// counts steps and not seconds, so that a constraint has the same fate on every machine.
class Effort {
 public:
  static constexpr std::int64_t kMaxSteps = 40'000'000;
  static constexpr int kStepsPerState = 16;

  /// While it lives, at most `steps` may be spent.
  class Allowance {
   public:
    Allowance(Effort& effort, std::int64_t steps)
        : effort_(effort), held_back_(std::max<std::int64_t>(effort.left_ - steps, 0)) {
      effort_.left_ -= held_back_;
    }
    Allowance(const Allowance&) = delete;
    ~Allowance() { effort_.left_ += held_back_; }

   private:
    Effort& effort_;
    const std::int64_t held_back_;
  };

  /// Both throw TooComplex once their limit is passed.
  void spend(std::size_t steps) {
    left_ -= static_cast<std::int64_t>(steps);
    if (left_ < 0) run_out();
  }
  void add_state(std::size_t states_so_far);

 private:
  [[noreturn]] static void run_out();

  std::int64_t left_ = kMaxSteps;
};

}  // namespace paceline::grammar
