#include "batch/adapter_choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "options/lora_modules.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::batch {

AdapterChoice::AdapterChoice(const JobOptions& options) : base_(options.model_name) {
  const std::vector<std::string>& modules = options.engine.lora_modules;
  if (options.table.prompt) for_every_row_ = only_adapter(modules, "a table job");
  for (NamedAdapter& adapter : read_lora_modules(modules)) {
    if (adapter.name == base_) {
      fail(ErrorKind::invalid_argument, "an adapter has the model's own name, {}",
           quote_for_error(base_));
    }
    names_.push_back(std::move(adapter.name));
  }
}

std::string AdapterChoice::pick(const std::optional<std::string>& model) const {
  if (!model || names_.empty() || *model == base_) return for_every_row_;
  if (std::ranges::count(names_, *model) > 0) return *model;
  fail(ErrorKind::invalid_argument, "model {} does not exist; this job has '{}', '{}'",
       quote_for_error(*model), base_, fmt::join(names_, "', '"));
}

}  // namespace paceline::batch
