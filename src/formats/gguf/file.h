#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor_view.h"
#include "support/files.h"
#include "support/mapped_file.h"

namespace paceline::gguf {

/// A model is a folder or a GGUF file, whatever the file is called.
bool is_model_file(const std::filesystem::path& model);

/// Every part of a model, from the name of one such as "a-00002-of-00003.gguf". A name of another
/// form is the only part.
std::vector<std::string> part_names(const std::string& name);

/// Bytes from a file as one short line of ASCII, for a message.
std::string printable(std::string_view bytes);

struct Tensor {
  std::uint32_t type_id = 0;
  std::optional<TensorView> view;  ///< None for a type that cannot be run.
};

/// One mapped GGUF file: a list of keys with values, a list of tensors, then the tensors' bytes.
/// What it returns points into the mapping. A wrong value throws an Error that names the file, the
/// key, what was expected and what was there.
class File {
 public:
  /// Checks that every value and tensor lies inside the file, so that reading one cannot fault.
  explicit File(const std::filesystem::path& path);

  /// Reads the two lists from the start of a file, and leaves the tensors without data. None if the
  /// lists are not all there yet.
  static std::optional<File> from_start(const std::filesystem::path& start, std::string name);

  const MappedFile& mapping() const { return file_; }
  const std::string& name() const { return name_; }
  /// Throws for a later part of a split model, which holds no metadata.
  void require_first_part() const;

  bool has(std::string_view key) const { return values_.contains(key); }
  std::optional<bool> boolean(std::string_view key) const;
  std::optional<int> integer(std::string_view key, int least, int most) const;
  std::optional<double> number(std::string_view key, double least, double most) const;
  std::optional<std::string_view> string(std::string_view key) const;
  /// An absent list is empty, and a lone value is a list of one.
  std::vector<double> numbers(std::string_view key) const;
  std::vector<std::string_view> strings(std::string_view key) const;
  /// Throws for a key that is absent or is not as `expected`.
  [[noreturn]] void refuse(std::string_view key, std::string_view expected) const;

  /// By GGUF's names. Shapes are in transformers' order, the reverse of the file's.
  const std::map<std::string_view, Tensor>& tensors() const { return tensors_; }
  /// Throws if the tensor's type cannot be run.
  const TensorView& view_of(std::string_view tensor) const;

 private:
  class Cursor;
  struct Value {
    std::uint32_t type = 0;  ///< Of the items, in a list.
    bool is_list = false;
    std::uint64_t count = 1;
    std::string_view bytes;
  };

  File(const std::filesystem::path& path, std::string name, bool with_data);

  Value read_value(Cursor& cursor, std::string_view key) const;
  void read_tensors(Cursor& cursor, std::uint64_t count, bool with_data);
  const Value* find(std::string_view key) const;

  std::string name_;
  MappedFile file_;
  std::map<std::string_view, Value> values_;
  std::map<std::string_view, Tensor> tensors_;
};

}  // namespace paceline::gguf
