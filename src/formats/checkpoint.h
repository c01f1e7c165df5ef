#pragma once

#include <filesystem>
#include <memory>
#include <set>
#include <string>

#include "formats/tensor_source.h"

namespace paceline {

/// A model's tensors, under the names of its own format.
class Checkpoint : public TensorSource {
 public:
  /// Throws if it has a tensor beyond `used` that a model should not be run without.
  virtual void refuse_others(const std::set<std::string>& /*used*/) const {}
};

/// Maps a folder's safetensors, single or sharded.
std::unique_ptr<Checkpoint> open_safetensors(const std::filesystem::path& folder);

}  // namespace paceline
