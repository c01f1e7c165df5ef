#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "base/function_ref.h"
#include "formats/tensor_source.h"
#include "support/mapped_file.h"

namespace paceline {

/// A model's tensors, under the names of its own format.
class Checkpoint : public TensorSource, public std::enable_shared_from_this<Checkpoint> {
 public:
  /// Throws unless the tensor is there, is of bytes, and has this shape.
  virtual const std::byte* require_bytes(const std::string& tensor,
                                         const std::vector<std::int64_t>& shape) const;
  /// Throws if it has a tensor that is not known, and that a model should not be run without.
  virtual void refuse_others(FunctionRef<bool(const std::string& tensor)> /*is_known*/) const {}
  virtual void for_each_file(FunctionRef<void(const MappedFile&)> /*visit*/) const {}

  /// Throws if a file was cut, so that what has been read of it may be wrong.
  void require_intact() const {
    for_each_file([](const MappedFile& file) { file.require_intact(); });
  }
};

/// Maps a folder's safetensors, single or sharded.
std::unique_ptr<Checkpoint> open_safetensors(const std::filesystem::path& folder);

}  // namespace paceline
