#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <string_view>

#include "formats/checkpoint.h"
#include "formats/gguf/file.h"

namespace paceline::gguf {

/// The files of one model, single or split, and the tensors of them all.
class Parts final : public Checkpoint {
 public:
  /// Finds the other parts beside the first. Throws for a tensor of a type that cannot be run.
  explicit Parts(const std::filesystem::path& first);
  /// One file on its own.
  explicit Parts(File only);

  /// Holds the metadata.
  const File& first() const { return files_.front(); }
  bool empty() const { return tensors_.empty(); }

  std::string name() const override { return first().name(); }
  std::optional<TensorView> find(const std::string& tensor) const override;
  /// A GGUF holds one model and no more, so any tensor that is left over would make it run wrongly.
  void refuse_others(FunctionRef<bool(const std::string& tensor)> is_known) const override;
  void for_each_file(FunctionRef<void(const MappedFile&)> visit) const override;

 private:
  void list_tensors();
  void open_others(const std::filesystem::path& first, int count);

  std::deque<File> files_;
  std::map<std::string_view, TensorView> tensors_;
};

}  // namespace paceline::gguf
