#include "cache/tenants.h"

namespace paceline {

Tenant Tenants::of(const std::string& salt, std::string_view adapter) {
  if (salt.empty() && adapter.empty()) return 0;
  const std::string key = std::to_string(adapter.size()) + ':' + std::string(adapter) + salt;
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  if (known_.size() == kMaxSalts) known_.clear();
  return known_[key] = fresh();
}

}  // namespace paceline
