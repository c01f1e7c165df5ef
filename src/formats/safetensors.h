#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "formats/tensor_file.h"

namespace paceline {

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kShardIndexFile = "model.safetensors.index.json";

/// One mapped safetensors file: the header's length in 8 bytes, a JSON header, then the tensors.
class SafetensorsFile : public TensorFile {
 public:
  /// Checks that every tensor lies inside the file, so that reading one cannot fault.
  explicit SafetensorsFile(const std::filesystem::path& path);
};

/// Reads a sharded model's index: for each tensor, the name of its file in the index's folder.
std::map<std::string, std::string> read_shard_index(const std::filesystem::path& path);

}  // namespace paceline
