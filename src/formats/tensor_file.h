#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/tensor_source.h"
#include "support/files.h"
#include "support/mapped_file.h"

namespace paceline {

/// A mapped file and its named tensors. A format's reader derives from it and lists them.
class TensorFile : public TensorSource {
 public:
  std::string name() const override { return name_; }
  const MappedFile& mapping() const { return file_; }
  bool contains(const std::string& tensor) const { return tensors_.contains(tensor); }
  std::vector<std::string> tensor_names() const;

  /// Throws for a tensor that is not of floats. Such a one is harmless until it is wanted.
  std::optional<TensorView> find(const std::string& tensor) const override;
  /// Also gives one in FP8, which cannot be read until it has its scales.
  std::optional<TensorView> find_unscaled(const std::string& tensor) const;
  /// As `find`, for a list of 64-bit integers.
  std::optional<std::vector<std::int64_t>> find_integers(const std::string& tensor) const;
  /// Of a tensor that it contains. Throws unless that is of bytes, and has this shape.
  const std::byte* bytes_of(const std::string& tensor,
                            const std::vector<std::int64_t>& shape) const;

 protected:
  struct Entry {
    std::string dtype;  ///< As safetensors spells it.
    std::vector<std::int64_t> shape;
    std::span<const std::byte> bytes;
  };

  explicit TensorFile(const std::filesystem::path& path) : name_(path), file_(path) {}

  std::span<const std::byte> bytes() const { return file_.bytes(); }
  /// Returns false if the type is one that can be read, and the shape does not fill the bytes.
  bool add(const std::string& tensor, Entry entry);

  /// 0 for a type that cannot be read.
  static std::int64_t bytes_per_element(const std::string& dtype);

 private:
  std::string name_;
  MappedFile file_;
  std::map<std::string, Entry> tensors_;
};

}  // namespace paceline
