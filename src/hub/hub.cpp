#include "hub/hub.h"

#include "base/error.h"
#include "base/files.h"
#include "formats/model_config.h"
#include "formats/safetensors.h"
#include "hub/snapshot.h"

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

}  // namespace

std::filesystem::path resolve_model(const std::string& model, ModelFiles files,
                                    const Reporter& reporter) {
  std::error_code ignored;
  if (std::filesystem::is_directory(model, ignored)) return model;
  if (path_exists(model)) {
    fail(ErrorKind::bad_model, "{} is a file; give a folder with config.json and safetensors",
         model);
  }
  const std::optional<ModelName> name = ModelName::parse(model);
  if (!name) {
    fail(ErrorKind::bad_model, "\"{}\" is neither a folder nor a Hugging Face name (owner/name)",
         model);
  }

  Snapshot snapshot(HubSettings::from_environment(), *name, reporter);
  snapshot.require("config.json");
  // A model that cannot be run is refused before gigabytes are fetched.
  if (files == ModelFiles::all) read_model_config(snapshot.folder());
  for (const char* file :
       {"generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
        "chat_template.jinja", "chat_template.json"}) {
    snapshot.fetch_if_present(file);
  }
  // Last, so that a cache which holds what is required also holds the side files.
  snapshot.require("tokenizer.json");
  if (files == ModelFiles::all) fetch_weights(snapshot);
  return snapshot.folder();
}

}  // namespace paceline
