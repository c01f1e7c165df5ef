#include "hub/adapter_files.h"

#include "formats/peft_files.h"
#include "hub/snapshot.h"
#include "support/error.h"
#include "support/files.h"

namespace paceline {

std::filesystem::path resolve_adapter(const std::string& adapter, const Reporter& reporter) {
  std::error_code ignored;
  if (std::filesystem::is_directory(adapter, ignored)) return adapter;
  const std::optional<ModelName> name = ModelName::parse(adapter);
  if (!name || !name->quant.empty() || path_exists(adapter)) {
    fail(ErrorKind::bad_model,
         "\"{}\" is neither a folder with {} nor a Hugging Face name (owner/name)", adapter,
         kAdapterConfigFile);
  }
  Snapshot snapshot(HubSettings::from_environment(), *name, reporter);
  snapshot.require(kAdapterConfigFile);
  if (!snapshot.fetch_if_present(kAdapterWeightsFile) &&
      !snapshot.fetch_if_present(kAdapterTorchFile)) {
    snapshot.require(kAdapterWeightsFile);  // For its error.
  }
  return snapshot.folder();
}

}  // namespace paceline
