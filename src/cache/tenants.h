#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

namespace paceline {

/// Sequences share blocks only within one tenant.
using Tenant = std::uint64_t;

/// Numbers the cache salts. Unlike a hash of the salt, a number cannot collide.
class Tenants {
 public:
  /// Past this many salts all are forgotten, which costs cache hits and nothing else.
  static constexpr std::size_t kMaxSalts = 16384;

  /// What one adapter has computed is of no use to another, so each has its own tenants.
  Tenant of(const std::string& salt, std::string_view adapter = {});
  /// A tenant that nobody else has, or will have.
  Tenant fresh() { return ++last_; }

 private:
  std::unordered_map<std::string, Tenant> known_;
  Tenant last_ = 0;
};

}  // namespace paceline
