#pragma once

#include <string>

#include "paceline/engine.h"

namespace paceline::cli {

/// Measures this machine's limits, and the engine's speed against them. Returns the exit status.
int run_bench(const std::string& name, const EngineOptions& options);

}  // namespace paceline::cli
