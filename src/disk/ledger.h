#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "disk/block_files.h"

namespace paceline::disk {

/// What a folder holds, and which of it should go first. It does no input or output.
class Ledger {
 public:
  bool has(const Digest& name) const { return entries_.contains(name); }

  void add(const BlockFiles::Listed& block);
  void remove(const Digest& name);
  /// Never lowers a rank. Returns whether it was raised.
  bool raise(const Digest& name, Rank rank);
  /// Removes the lowest blocks until at most `size` bytes are left, and returns their names. If
  /// that would take one of `rank` or more, it removes nothing and returns none.
  std::optional<std::vector<Digest>> shrink_to(std::uint64_t size, Rank rank);

 private:
  std::map<Digest, BlockFiles::Listed> entries_;
  std::set<std::pair<Rank, Digest>> order_;
  std::uint64_t size_ = 0;
};

}  // namespace paceline::disk
