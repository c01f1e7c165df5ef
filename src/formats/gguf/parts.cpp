#include "formats/gguf/parts.h"

#include <limits>

#include "support/error.h"

namespace paceline::gguf {

Parts::Parts(const std::filesystem::path& first) {
  constexpr int kMost = std::numeric_limits<int>::max();
  const File& head = files_.emplace_back(first);
  head.require_first_part();
  if (const int count = head.integer("split.count", 0, kMost).value_or(1); count > 1) {
    open_others(first, count);
  }
  list_tensors();
  const auto found = static_cast<int>(tensors_.size());
  if (head.integer("split.tensors.count", 0, kMost).value_or(found) != found) {
    head.refuse("split.tensors.count", fmt::format("{}, which its parts hold", found));
  }
}

Parts::Parts(File only) {
  files_.push_back(std::move(only));
  list_tensors();
}

void Parts::list_tensors() {
  for (const File& file : files_) {
    for (const auto& [name, tensor] : file.tensors()) {
      if (tensors_.emplace(name, file.view_of(name)).second) continue;
      fail(ErrorKind::bad_model, "{}: tensor {} is also in an earlier part", file.name(),
           printable(name));
    }
  }
}

void Parts::for_each_file(FunctionRef<void(const MappedFile&)> visit) const {
  for (const File& file : files_) visit(file.mapping());
}

std::optional<TensorView> Parts::find(const std::string& tensor) const {
  const auto found = tensors_.find(tensor);
  return found == tensors_.end() ? std::nullopt : std::optional(found->second);
}

void Parts::refuse_others(FunctionRef<bool(const std::string& tensor)> is_known) const {
  for (const auto& [tensor, view] : tensors_) {
    // RoPE's factors are read with the settings.
    if (is_known(std::string(tensor)) || tensor.starts_with("rope_f")) continue;
    fail(ErrorKind::bad_model, "{} has the tensor {}, which is not supported in a {} model", name(),
         printable(tensor), first().string("general.architecture").value_or(""));
  }
}

void Parts::open_others(const std::filesystem::path& first, int count) {
  const std::vector<std::string> names = part_names(first.filename());
  if (std::ssize(names) != count) {
    fail(ErrorKind::bad_model,
         "{} is the first of {} parts, so its name must end in -00001-of-{:05}.gguf",
         first.native(), count, count);
  }
  for (int part = 1; part < count; ++part) {
    const File& file = files_.emplace_back(first.parent_path() / names[part]);
    if (file.integer("split.no", 0, count) != part) file.refuse("split.no", std::to_string(part));
  }
}

}  // namespace paceline::gguf
