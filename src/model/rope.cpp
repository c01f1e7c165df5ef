#include "model/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "backend/portable_math.h"

namespace paceline {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// How much of a frequency is kept as it is. The rest is slowed by the factor.
double llama3_kept(const RopeConfig& rope, double frequency) {
  const double turns = rope.original_context * frequency / kTurn;
  return (turns - rope.low_frequency_factor) /
         (rope.high_frequency_factor - rope.low_frequency_factor);
}

/// The same, but YaRN's blend is linear in the pair's index.
double yarn_kept(const RopeConfig& rope, int pair) {
  const int size = rope.size;
  const auto pair_that_makes = [&](double turns) {
    return size * portable_log(rope.original_context / (turns * kTurn)) /
           (2 * portable_log(rope.theta));
  };
  const double fast = pair_that_makes(rope.high_frequency_factor);
  const double slow = pair_that_makes(rope.low_frequency_factor);
  const double first = std::max(rope.whole_pairs ? std::floor(fast) : fast, 0.0);
  const double last = std::min(rope.whole_pairs ? std::ceil(slow) : slow, size - 1.0);
  return 1 - (pair - first) / (last == first ? 1e-3 : last - first);
}

double blend(const RopeConfig& rope, double frequency, double kept) {
  if (kept >= 1) return frequency;
  if (kept <= 0) return frequency / rope.factor;
  return frequency * (kept + (1 - kept) / rope.factor);
}

double frequency_of(const RopeConfig& rope, int context, int pair) {
  // Rounded to floats where transformers rounds, since far positions magnify the last bit.
  const float exponent = static_cast<float>(2 * pair) / static_cast<float>(rope.size);
  const auto period = static_cast<float>(portable_exp(exponent * portable_log(rope.theta)));
  const float frequency = 1 / period;
  switch (rope.scaling) {
    case RopeConfig::Scaling::none:
      break;
    case RopeConfig::Scaling::linear:
      return frequency / rope.factor;
    case RopeConfig::Scaling::llama3:
      return blend(rope, frequency, llama3_kept(rope, frequency));
    case RopeConfig::Scaling::yarn:
      return blend(rope, frequency, yarn_kept(rope, pair));
    case RopeConfig::Scaling::listed: {
      const bool stretched = context > rope.original_context && !rope.long_factors.empty();
      return 1 / (period * (stretched ? rope.long_factors : rope.short_factors).at(pair));
    }
  }
  return frequency;
}

}  // namespace

std::vector<float> rope_frequencies(const RopeConfig& rope, int context) {
  std::vector<float> frequencies(rope.size / 2);
  for (int pair = 0; pair < rope.size / 2; ++pair) {
    frequencies[pair] = static_cast<float>(frequency_of(rope, context, pair));
  }
  return frequencies;
}

}  // namespace paceline
