#pragma once

#include <vector>

#include "formats/rope_config.h"

namespace paceline {

/// The radians that each pair of elements turns by from one position to the next. They
/// depend on the context limit, and never on a sequence's length, which would make cached keys
/// stale.
std::vector<float> rope_frequencies(const RopeConfig& rope, int context);

}  // namespace paceline
