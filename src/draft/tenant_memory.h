#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace paceline {

/// What a drafter remembers from one request to the next, apart for each of the latest tenants.
template <class Memory>
class TenantMemory {
 public:
  /// A running sequence keeps its tenant's memory alive, even once it is forgotten here.
  std::shared_ptr<Memory> of(std::uint64_t tenant) {
    auto found = std::ranges::find(recent_, tenant, &Entry::first);
    if (found == recent_.end()) {
      if (recent_.size() == kTenants) recent_.pop_back();
      found = recent_.emplace(recent_.end(), tenant, std::make_shared<Memory>());
    }
    std::rotate(recent_.begin(), found, found + 1);
    return recent_.front().second;
  }

 private:
  using Entry = std::pair<std::uint64_t, std::shared_ptr<Memory>>;
  static constexpr std::size_t kTenants = 8;

  std::vector<Entry> recent_;
};

}  // namespace paceline
