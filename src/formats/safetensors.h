#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "base/files.h"
#include "base/tensor_view.h"

namespace paceline {

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kShardIndexFile = "model.safetensors.index.json";

/// One mapped safetensors file: the header's length in 8 bytes, a JSON header, then the tensors.
class SafetensorsFile {
 public:
  /// Checks that every tensor lies inside the file, so that reading one cannot fault.
  explicit SafetensorsFile(const std::filesystem::path& path);

  /// Throws for a tensor of a type that cannot be run. Such a one is harmless until it is wanted.
  std::optional<TensorView> find(const std::string& tensor) const;

 private:
  std::string name_;
  MappedFile file_;
  std::map<std::string, TensorView> tensors_;
  std::map<std::string, std::string> unsupported_types_;  ///< By tensor.
};

/// Reads a sharded model's index: for each tensor, the name of its file in the index's folder.
std::map<std::string, std::string> read_shard_index(const std::filesystem::path& path);

}  // namespace paceline
