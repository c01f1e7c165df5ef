#include "engine/adapters.h"

#include <utility>

#include "disk/digest.h"
#include "hub/adapter_files.h"
#include "lora/placing.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline {

OpenAdapter open_adapter(const NamedAdapter& given, const Backend& backend,
                         const Architecture& architecture, const Reporter& reporter) {
  if (architecture.pooling) {
    fail(ErrorKind::invalid_argument,
         "the adapter {} cannot be applied to a model that embeds or scores; merge it into the "
         "weights",
         quote_for_error(given.name));
  }
  OpenAdapter adapter{given, open_peft(resolve_adapter(given.path, reporter))};
  check_fit(backend, architecture, adapter.peft);
  return adapter;
}

void Adapters::add(const OpenAdapter& adapter) {
  disk::Fields files;
  for (const std::filesystem::path& file : adapter.peft.files) files.add_file(file);
  const disk::Digest digest = files.digest();
  Entry entry{adapter.given.path,
              {.name = adapter.given.name,
               .fingerprint = {digest.begin(), digest.end()},
               .low_ranks = load_low_ranks(backend_, *weights_, adapter.peft)}};
  const std::lock_guard lock(mutex_);
  if (!is_loaded(adapter.given)) entries_.push_back(std::move(entry));
}

// Requests look up their adapters meanwhile, so the lock is not held while one loads.
void Adapters::add(const NamedAdapter& given, const Reporter& reporter) {
  check_named_adapter(given);
  if (const std::lock_guard lock(mutex_); is_loaded(given)) return;
  add(open_adapter(given, backend_, weights_->architecture, reporter));
}

bool Adapters::is_loaded(const NamedAdapter& given) const {
  for (const auto& [path, adapter] : entries_) {
    if (adapter.name != given.name) continue;
    if (path == given.path) return true;
    fail(ErrorKind::invalid_argument, "the adapter {} is already loaded from {}, not {}",
         quote_for_error(given.name), path, given.path);
  }
  if (entries_.size() < kMaxAdapters) return false;
  fail(ErrorKind::invalid_argument, "an engine may have at most {} adapters", kMaxAdapters);
}

const Adapter* Adapters::find(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.adapter.name == name) return &entry.adapter;
  }
  return nullptr;
}

std::vector<std::string> Adapters::names() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (const Entry& entry : entries_) names.push_back(entry.adapter.name);
  return names;
}

}  // namespace paceline
