#pragma once

#include <filesystem>

#include "formats/pickle.h"
#include "formats/tensor_file.h"

namespace paceline {

inline constexpr const char* kTorchWeightsFile = "pytorch_model.bin";

/// What torch.save makes of a state dictionary: a zip archive with a pickle that lists the tensors,
/// and a member for each storage that they lie in.
class TorchFile : public TensorFile {
 public:
  explicit TorchFile(const std::filesystem::path& path);

 private:
  using Storages = std::map<std::string_view, std::string_view>;

  static std::optional<Entry> entry_of(const Pickle::Value& tensor, const Storages& storages);
};

}  // namespace paceline
