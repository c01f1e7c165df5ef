#include "model/rope.h"

#include <algorithm>
#include <numbers>

#include "backend/portable_math.h"

namespace paceline {
namespace {

double scaled_frequency(const RopeConfig& rope, double frequency) {
  switch (rope.scaling) {
    case RopeConfig::Scaling::none:
      break;
    case RopeConfig::Scaling::linear:
      return frequency / rope.factor;
    case RopeConfig::Scaling::llama3: {
      const double turns = rope.original_context * frequency / (2 * std::numbers::pi);
      if (turns >= rope.high_frequency_factor) break;
      if (turns <= rope.low_frequency_factor) return frequency / rope.factor;
      const double kept = (turns - rope.low_frequency_factor) /
                          (rope.high_frequency_factor - rope.low_frequency_factor);
      return frequency * (kept + (1 - kept) / rope.factor);
    }
  }
  return frequency;
}

}  // namespace

std::vector<float> rope_frequencies(const RopeConfig& rope, int head_size) {
  std::vector<float> frequencies;
  for (int i = 0; i < head_size; i += 2) {
    // Rounded to floats where transformers rounds, since far positions magnify the last bit.
    const float exponent = static_cast<float>(i) / static_cast<float>(head_size);
    const auto period = static_cast<float>(portable_exp(exponent * portable_log(rope.theta)));
    frequencies.push_back(static_cast<float>(scaled_frequency(rope, 1 / period)));
  }
  return frequencies;
}

}  // namespace paceline
