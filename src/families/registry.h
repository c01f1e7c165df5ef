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
/// Reads only a folder's config.json, and any files that say how the model pools. Messages call the
/// model `name`, if there is one.
Architecture read_architecture(const std::filesystem::path& folder, const std::string& name = "");
/// Whether config.json is of a family for which those files count.
bool may_pool(const std::filesystem::path& folder, const std::string& name);
/// Checks what a GGUF's header says, from as much of the file as is there. Returns false if the
/// header is not whole yet.
bool check_gguf_start(const std::filesystem::path& start, const std::string& name);

}  // namespace paceline
