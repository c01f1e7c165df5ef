#pragma once

#include <string_view>

#include "paceline/engine.h"

namespace paceline::python {

/// Reads a JSON object whose keys are EngineOptions' fields. Throws Error, naming the field.
EngineOptions parse_options(std::string_view json);

}  // namespace paceline::python
