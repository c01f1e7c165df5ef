#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/tensor_view.h"
#include "formats/model_config.h"

namespace paceline {

/// A model's description and its tensors, under transformers' names.
class Checkpoint {
 public:
  virtual ~Checkpoint() = default;

  /// What error messages call it.
  virtual std::string name() const = 0;
  virtual const ModelConfig& config() const = 0;
  /// Whether each tensor's precision was chosen for running, as in a GGUF.
  virtual bool runs_as_stored() const { return false; }
  /// The view stays valid as long as the checkpoint.
  virtual std::optional<TensorView> find(const std::string& tensor) const = 0;
};

/// Maps a folder that holds config.json and safetensors, single or sharded; or a GGUF file, and
/// the other parts if it is the first of several.
std::unique_ptr<Checkpoint> open_checkpoint(const std::filesystem::path& model);

}  // namespace paceline
