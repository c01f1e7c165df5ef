#pragma once

#include <filesystem>
#include <string>

#include "paceline/engine.h"

namespace paceline {

/// As resolve_model, for a PEFT adapter: a folder, or a Hugging Face name.
std::filesystem::path resolve_adapter(const std::string& adapter, const Reporter& reporter);

}  // namespace paceline
