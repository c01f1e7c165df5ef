#include "options/lora_modules.h"

#include <algorithm>

#include "support/error.h"
#include "support/unicode.h"

namespace paceline {

void check_named_adapter(const NamedAdapter& adapter) {
  constexpr std::size_t kMaxNameBytes = 256;
  const auto& [name, path] = adapter;
  require_utf8(name, "an adapter's name");
  const auto is_control = [](unsigned char byte) { return byte < ' '; };
  if (name.empty() || name.size() > kMaxNameBytes || std::ranges::any_of(name, is_control)) {
    fail(ErrorKind::invalid_argument, "an adapter's name must be one line of 1 to {} bytes, not {}",
         kMaxNameBytes, quote_for_error(name));
  }
  if (path.empty() || path.find('\0') != std::string::npos) {
    fail(ErrorKind::invalid_argument,
         "the adapter {} needs a folder or a Hugging Face name, not {}", quote_for_error(name),
         quote_for_error(path));
  }
}

std::vector<NamedAdapter> read_lora_modules(std::span<const std::string> modules) {
  std::vector<NamedAdapter> adapters;
  for (const std::string& module : modules) {
    const std::size_t equals = module.find('=');
    if (equals == std::string::npos) {
      fail(ErrorKind::invalid_argument, "lora_modules must be NAME=PATH, not {}",
           quote_for_error(module));
    }
    NamedAdapter adapter{module.substr(0, equals), module.substr(equals + 1)};
    check_named_adapter(adapter);
    if (std::ranges::count(adapters, adapter.name, &NamedAdapter::name) > 0) {
      fail(ErrorKind::invalid_argument, "lora_modules has the name {} twice",
           quote_for_error(adapter.name));
    }
    adapters.push_back(std::move(adapter));
  }
  return adapters;
}

std::string only_adapter(std::span<const std::string> modules, std::string_view job) {
  if (modules.size() > 1) {
    fail(ErrorKind::invalid_argument, "{} applies one adapter, but --lora-modules gives {}", job,
         modules.size());
  }
  return modules.empty() ? "" : read_lora_modules(modules).front().name;
}

}  // namespace paceline
