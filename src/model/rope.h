#pragma once

#include <vector>

#include "formats/model_config.h"

namespace paceline {

/// The radians that each pair of a head's elements turns by from one position to the next.
std::vector<float> rope_frequencies(const RopeConfig& rope, int head_size);

}  // namespace paceline
