#include "formats/sentence_modules.h"

#include <algorithm>
#include <map>

#include "formats/json_fields.h"
#include "support/error.h"
#include "support/files.h"

namespace paceline {
namespace {

constexpr std::size_t kMaxModules = 16;

/// What the first BERT files call a norm's tensors.
std::string as_in_tensorflow(const std::string& tensor) {
  const std::string stem = tensor.substr(0, tensor.rfind('.'));
  if (!stem.ends_with("LayerNorm")) return tensor;
  return stem + (tensor.ends_with(".weight") ? ".gamma" : ".beta");
}

class PoolingCheckpoint final : public Checkpoint {
 public:
  explicit PoolingCheckpoint(const std::filesystem::path& folder) : own_(open_safetensors(folder)) {
    for (const SentenceModule& module : read_sentence_modules(folder)) {
      if (module.type == "Dense")
        modules_[module.folder] = open_safetensors(folder / module.folder);
    }
  }

  std::string name() const override { return own_->name(); }

  std::optional<TensorView> find(const std::string& tensor) const override {
    if (const std::size_t slash = tensor.find('/'); slash != std::string::npos) {
      return modules_.at(tensor.substr(0, slash))->find(tensor.substr(slash + 1));
    }
    const std::string bare =
        tensor.starts_with("model.") ? tensor.substr(tensor.find('.') + 1) : tensor;
    for (const char* prefix : {"", "model.", "bert.", "roberta."}) {
      if (auto view = own_->find(prefix + bare)) return view;
      if (auto view = own_->find(prefix + as_in_tensorflow(bare))) return view;
    }
    return std::nullopt;
  }

  void for_each_file(FunctionRef<void(const MappedFile&)> visit) const override {
    own_->for_each_file(visit);
    for (const auto& [folder, module] : modules_) module->for_each_file(visit);
  }

 private:
  std::unique_ptr<Checkpoint> own_;
  std::map<std::string, std::unique_ptr<Checkpoint>> modules_;
};

}  // namespace

std::vector<SentenceModule> read_sentence_modules(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kModulesFile;
  if (!path_exists(path)) return {};
  const Json list = parse_json(read_file(path), path.native());
  if (!list.is_array() || list.size() > kMaxModules) {
    fail(ErrorKind::bad_model, "{} must be a list of at most {} modules, but is {}", path.native(),
         kMaxModules, excerpt(list));
  }
  std::vector<SentenceModule> modules;
  for (const Json& item : list) {
    const JsonFields fields(item, path);
    const std::optional<std::string> type = fields.string("type");
    if (!type) fields.refuse("type", "the name of a class");
    const std::string own_folder = fields.string("path").value_or("");
    if (!own_folder.empty() && !is_plain_name(own_folder)) fields.refuse("path", "a folder's name");
    modules.push_back({type->substr(type->rfind('.') + 1), own_folder});
  }
  return modules;
}

bool has_pooling_module(const std::vector<SentenceModule>& modules) {
  return std::ranges::count(modules, "Pooling", &SentenceModule::type) > 0;
}

std::unique_ptr<Checkpoint> open_pooling_checkpoint(const std::filesystem::path& folder) {
  return std::make_unique<PoolingCheckpoint>(folder);
}

}  // namespace paceline
