#include "hub/hub.h"

#include "families/registry.h"
#include "formats/gguf/file.h"
#include "formats/safetensors.h"
#include "formats/sentence_modules.h"
#include "formats/torch_file.h"
#include "heads/head_files.h"
#include "hub/quants.h"
#include "hub/snapshot.h"
#include "support/error.h"
#include "support/files.h"

namespace paceline {
namespace {

void fetch_weights(Snapshot& snapshot) {
  if (!snapshot.fetch_if_present(kShardIndexFile)) {
    snapshot.require(kWeightsFile);
    return;
  }
  for (const auto& [tensor, shard] : read_shard_index(snapshot.folder() / kShardIndexFile)) {
    snapshot.require(shard);
  }
}

/// Returns the modules, whose weights are still to come.
std::vector<SentenceModule> fetch_pooling_files(Snapshot& snapshot, const std::string& name) {
  if (!may_pool(snapshot.folder(), name) || !snapshot.fetch_if_present(kModulesFile)) return {};
  snapshot.fetch_if_present(kSentenceLimitsFile);
  snapshot.fetch_if_present(kSentencePromptsFile);
  std::vector<SentenceModule> modules = read_sentence_modules(snapshot.folder());
  for (const auto& [type, folder] : modules) {
    if (type == "Pooling" || type == "Dense") {
      snapshot.require(std::filesystem::path(folder) / "config.json");
    }
  }
  return modules;
}

std::filesystem::path fetch_head(Snapshot& snapshot) {
  if (!may_be_head(snapshot.folder())) return snapshot.folder();
  snapshot.fetch_if_present(kDraftVocabularyFile);
  if (!snapshot.fetch_if_present(kWeightsFile) && !snapshot.fetch_if_present(kShardIndexFile))
    snapshot.require(kTorchWeightsFile);
  return snapshot.folder();
}

std::filesystem::path fetch_gguf(Snapshot& snapshot, const ModelName& name, ModelFiles files) {
  const std::string first = choose_gguf(snapshot, name);
  if (files != ModelFiles::all) {
    snapshot.require(first);
    return snapshot.folder() / first;
  }
  // A model that cannot be run is refused as soon as a header says so.
  const EarlyCheck check = [&](const std::filesystem::path& start) {
    return check_gguf_start(start, name.id() + ":" + name.quant);
  };
  for (const std::string& part : gguf::part_names(first)) {
    snapshot.require(part, check);
    check(snapshot.folder() / part);
  }
  return snapshot.folder() / first;
}

}  // namespace

std::filesystem::path resolve_model(const std::string& model, ModelFiles files,
                                    const Reporter& reporter) {
  std::error_code ignored;
  if (std::filesystem::is_directory(model, ignored)) return model;
  if (gguf::is_model_file(model)) {
    const std::string first_part = gguf::part_names(model).front();
    return path_exists(first_part) ? first_part : model;
  }
  const std::optional<ModelName> name = ModelName::parse(model);
  if (model.ends_with(".gguf") && (!name || name->quant.empty())) {
    fail(ErrorKind::bad_model, "there is no file {}", model);
  }
  if (!name) {
    fail(ErrorKind::bad_model,
         "\"{}\" is neither a folder, a GGUF file nor a Hugging Face name (owner/name)", model);
  }

  Snapshot snapshot(HubSettings::from_environment(), *name, reporter);
  if (!name->quant.empty()) return fetch_gguf(snapshot, *name, files);
  snapshot.require("config.json");
  if (files == ModelFiles::head) return fetch_head(snapshot);
  // A model that cannot be run is refused before gigabytes are fetched.
  if (files == ModelFiles::all) {
    const std::vector<SentenceModule> modules = fetch_pooling_files(snapshot, name->id());
    read_architecture(snapshot.folder(), name->id());
    for (const auto& [type, folder] : modules) {
      if (type == "Dense") snapshot.require(std::filesystem::path(folder) / kWeightsFile);
    }
  }
  for (const char* file :
       {"generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
        "chat_template.jinja", "chat_template.json", "additional_chat_templates/tool_use.jinja"}) {
    snapshot.fetch_if_present(file);
  }
  // Last, so that a cache which holds what is required also holds the side files.
  snapshot.require("tokenizer.json");
  if (files == ModelFiles::all) fetch_weights(snapshot);
  return snapshot.folder();
}

}  // namespace paceline
