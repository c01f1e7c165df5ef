#include "cache/tenants.h"

namespace paceline {

Tenant Tenants::of(const std::string& salt) {
  if (salt.empty()) return 0;
  if (const auto found = known_.find(salt); found != known_.end()) return found->second;
  if (known_.size() == kMaxSalts) known_.clear();
  return known_[salt] = fresh();
}

}  // namespace paceline
