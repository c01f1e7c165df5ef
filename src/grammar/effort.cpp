#include "grammar/effort.h"

#include <fmt/core.h>

namespace paceline::grammar {

void Effort::add_state(std::size_t states_so_far) {
  spend(kStepsPerState);
  if (states_so_far < kMaxStates) return;
  throw TooComplex(
      fmt::format("it needs more than {} states; lower its lengths and counts", kMaxStates));
}

void Effort::run_out() {
  throw TooComplex(fmt::format("compiling it takes more than {} steps", kMaxSteps));
}

}  // namespace paceline::grammar
