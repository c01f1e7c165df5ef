#pragma once

#include <optional>
#include <vector>

namespace paceline {

class JsonFields;

struct RopeConfig {
  enum class Scaling { none, linear, llama3, yarn, listed };

  int size = 0;  ///< How many of a head's elements turn: its first.
  double theta = 10000;
  Scaling scaling = Scaling::none;
  double factor = 1;
  // llama3 and yarn divide by `factor` the frequencies that make fewer turns than the first over
  // the original context, keep those that make more than the second, and blend those between.
  double low_frequency_factor = 1;
  double high_frequency_factor = 4;
  int original_context = 0;
  bool whole_pairs = true;  ///< Whether yarn widens its blend to whole pairs of elements.
  // With `listed`, each frequency has its own divisor. The long ones, if there are any, are used
  // when the context limit is above the original context.
  std::vector<float> short_factors;
  std::vector<float> long_factors;
  double magnitude = 1;  ///< Multiplies every cosine and sine.
  /// How queries grow with the logarithm of the original contexts that lie before them.
  double query_growth = 0;

  bool operator==(const RopeConfig&) const = default;
};

/// What yarn makes RopeConfig::magnitude where a model does not say.
double yarn_magnitude(double factor, double strength = 1);

/// Makes the pairs those of the whole head, of which only as many turn as did before.
void make_proportional(RopeConfig& rope, int head_size, double factor = 1);

/// Reads RoPE from a config.json, in any of its spellings.
RopeConfig read_rope(const JsonFields& fields, int head_size, int context);
/// What transformers 5 says of the layers with a window, if it says anything, on top of `usual`.
std::optional<RopeConfig> read_window_rope(const JsonFields& fields, int head_size, int context,
                                           RopeConfig usual);

}  // namespace paceline
