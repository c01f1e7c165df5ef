#pragma once

#include "model/architecture.h"

namespace paceline {

/// The sum of sublayers that all read the same input. Each must have an output norm.
BlockMaker side_by_side(const std::vector<SublayerPlan>& plans);

}  // namespace paceline
