#pragma once

#include <filesystem>
#include <memory>

#include "formats/checkpoint.h"
#include "model/architecture.h"

namespace paceline {

/// A model's files, mapped but not yet read.
struct OpenModel {
  Architecture architecture;
  std::shared_ptr<Checkpoint> checkpoint;
};

// All of these refuse, by name, any setting that the model would be run wrongly with.

/// Opens a folder that holds config.json and safetensors; or a GGUF file, and the other parts if it
/// is the first of several.
OpenModel open_model(const std::filesystem::path& model);
/// Reads only a folder's config.json.
Architecture read_architecture(const std::filesystem::path& folder);
/// Reads only the name of a GGUF's architecture, for which its first part is enough.
void check_gguf_family(const std::filesystem::path& first_part);

}  // namespace paceline
