#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "lora/peft.h"
#include "model/adapter.h"
#include "model/weights.h"
#include "options/lora_modules.h"
#include "paceline/engine.h"

namespace paceline {

/// An adapter that has been found, and fits its model.
struct OpenAdapter {
  NamedAdapter given;
  PeftAdapter peft;
};

/// Needs no weights, so an adapter can be refused before the wait for them.
OpenAdapter open_adapter(const NamedAdapter& given, const Backend& backend,
                         const Architecture& architecture, const Reporter& reporter);

/// One model's adapters, by name. Any thread may use it. None is ever removed or changed, so a pass
/// reads them without a lock.
class Adapters {
 public:
  Adapters(Backend& backend, std::shared_ptr<const Weights> weights)
      : backend_(backend), weights_(std::move(weights)) {}

  void add(const OpenAdapter& adapter);
  /// Does nothing if the name already has that path.
  void add(const NamedAdapter& given, const Reporter& reporter);

  /// Null if there is none.
  const Adapter* find(const std::string& name) const;
  std::vector<std::string> names() const;

 private:
  struct Entry {
    std::string path;
    Adapter adapter;
  };

  /// Throws if it can be neither found nor added. The caller has the lock.
  bool is_loaded(const NamedAdapter& given) const;

  Backend& backend_;
  std::shared_ptr<const Weights> weights_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;
};

}  // namespace paceline
