#pragma once

#include <functional>
#include <string>

#include "paceline/engine.h"

// This room times the engine's insides, so it stands behind the wall. The command sees only this
// header.

namespace paceline::bench {

using Progress = std::function<void(int round, int rounds)>;

/// Measures this machine's limits, and the model's speed against them. Returns the table as text.
std::string measure(const std::string& name, const EngineOptions& options,
                    const Progress& progress);

}  // namespace paceline::bench
