#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <string_view>

#include "formats/gguf/file.h"

namespace paceline::gguf {

/// The files of one model, single or split, and the tensors of them all.
class Parts {
 public:
  /// Finds the other parts beside the first. Throws for a tensor of a type that cannot be run.
  explicit Parts(const std::filesystem::path& first);

  /// Holds the metadata.
  const File& first() const { return files_.front(); }
  const std::map<std::string_view, TensorView>& tensors() const { return tensors_; }

 private:
  void open_others(const std::filesystem::path& first, int count);

  std::deque<File> files_;
  std::map<std::string_view, TensorView> tensors_;
};

}  // namespace paceline::gguf
