#include "formats/checkpoint.h"

#include <map>

#include "base/fp8.h"
#include "formats/safetensors.h"
#include "support/error.h"
#include "support/files.h"

namespace paceline {
namespace {

class SafetensorsCheckpoint final : public Checkpoint {
 public:
  explicit SafetensorsCheckpoint(const std::filesystem::path& folder) : folder_(folder) {
    // Only the index says which files are the model: a folder may hold other copies of it.
    if (path_exists(folder / kShardIndexFile)) {
      index_ = read_shard_index(folder / kShardIndexFile);
      for (const auto& [tensor, file] : index_) files_.try_emplace(file, folder / file);
    } else if (path_exists(folder / kWeightsFile)) {
      files_.try_emplace(kWeightsFile, folder / kWeightsFile);
    } else {
      fail(ErrorKind::bad_model, "{} has neither {} nor {}; weights must be in safetensors",
           folder.native(), kWeightsFile, kShardIndexFile);
    }
  }

  std::string name() const override { return folder_; }

  std::optional<TensorView> find(const std::string& tensor) const override {
    if (auto view = find_stored(tensor)) return view;
    // A multimodal model keeps its text part under any of three names.
    if (auto view = find_stored("language_model." + tensor)) return view;
    if (auto view = find_stored("model.language_model." + tensor)) return view;
    if (!tensor.starts_with("model.")) return std::nullopt;
    const std::string rest = tensor.substr(tensor.find('.'));
    if (auto view = find_stored("backbone" + rest)) return view;  // Nemotron's word.
    return find_stored("model.language_model" + rest);
  }

  const std::byte* require_bytes(const std::string& tensor,
                                 const std::vector<std::int64_t>& shape) const override {
    for (const auto& [file_name, file] : files_) {
      if (file.contains(tensor)) return file.bytes_of(tensor, shape);
    }
    return Checkpoint::require_bytes(tensor, shape);
  }

  void for_each_file(FunctionRef<void(const MappedFile&)> visit) const override {
    for (const auto& [file_name, file] : files_) visit(file.mapping());
  }

 private:
  std::optional<TensorView> find_stored(const std::string& tensor) const {
    std::optional<TensorView> view = find_unscaled(tensor);
    if (!view || view->type != ElementType::fp8) return view;
    // Whichever its name, it is what the stored numbers are multiplied by.
    std::optional<TensorView> scales = find_unscaled(tensor + "_scale_inv");
    if (!scales) scales = find_unscaled(tensor + "_scale");
    if (scales) view->scales = Fp8Scales::of(*view, *scales);
    if (view->scales) return view;
    fail(
        ErrorKind::bad_model,
        "{}: tensor {} is in FP8, so it needs {}_scale_inv or _scale, with a factor for the whole, "
        "for each row or for each block",
        name(), tensor, tensor);
  }

  std::optional<TensorView> find_unscaled(const std::string& tensor) const {
    if (index_.empty()) return files_.at(kWeightsFile).find_unscaled(tensor);
    const auto listed = index_.find(tensor);
    if (listed == index_.end()) return std::nullopt;
    std::optional<TensorView> view = files_.at(listed->second).find_unscaled(tensor);
    if (!view) {
      fail(ErrorKind::bad_model, "{} lacks the tensor {}, which the index puts there",
           (folder_ / listed->second).native(), tensor);
    }
    return view;
  }

  std::filesystem::path folder_;
  std::map<std::string, std::string> index_;  ///< Empty for a model in one file.
  std::map<std::string, SafetensorsFile> files_;
};

}  // namespace

std::unique_ptr<Checkpoint> open_safetensors(const std::filesystem::path& folder) {
  return std::make_unique<SafetensorsCheckpoint>(folder);
}

}  // namespace paceline
