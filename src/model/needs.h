#pragma once

#include "backend/backend.h"
#include "formats/checkpoint.h"

namespace paceline {

/// Throws, naming each, if the model at this precision needs features that the back end lacks.
void check_needs(const Backend& backend, const Checkpoint& checkpoint, WeightType type);

}  // namespace paceline
