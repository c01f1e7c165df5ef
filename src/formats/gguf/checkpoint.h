#pragma once

#include <filesystem>
#include <memory>

#include "formats/checkpoint.h"

namespace paceline::gguf {

/// Refuses a model with a tensor that the decoder would not use, since it would run wrongly.
std::unique_ptr<Checkpoint> open_checkpoint(const std::filesystem::path& first_part);

}  // namespace paceline::gguf
