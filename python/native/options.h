#pragma once

#include <string>
#include <string_view>

#include "paceline/engine.h"

namespace paceline::python {

/// Reads a JSON object whose keys are EngineOptions' fields. Throws Error, naming the field.
EngineOptions parse_options(std::string_view json);

/// The two tables as JSON, in the form that paceline/_options.py describes.
std::string option_tables();

}  // namespace paceline::python
