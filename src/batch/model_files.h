#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace paceline::batch {

/// The files that decide what a local model answers, in a fixed order. None for a hub's name.
std::vector<std::filesystem::path> model_files(const std::string& model);

/// The same for a local model wherever it lies, and different once it has been trained further.
/// A model on the hub is known by its name.
std::string model_identity(const std::string& model);

}  // namespace paceline::batch
