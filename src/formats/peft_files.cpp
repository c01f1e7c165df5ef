#include "formats/peft_files.h"

#include "support/error.h"
#include "support/files.h"

namespace paceline {

void refuse_adapter_in(const std::filesystem::path& folder) {
  if (!path_exists(folder / kAdapterConfigFile)) return;
  fail(ErrorKind::bad_model,
       "{} holds an adapter ({}), which would not be applied: give the base model, in a folder "
       "without it, and add --lora-modules NAME={}",
       folder.native(), kAdapterConfigFile, folder.native());
}

}  // namespace paceline
