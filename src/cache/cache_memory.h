#pragma once

#include <cstddef>
#include <vector>

#include "cache/block_pool.h"
#include "cache/prefix_index.h"

namespace paceline {

/// The groups' pools on their one budget. Amounts are bytes, and free + cached + held = total.
///
/// Cached blocks are evicted oldest first, whatever their group. A block that becomes free is taken
/// out of the index.
class CacheMemory {
 public:
  /// At most `max_cached` bytes are kept for prefixes that no sequence holds.
  CacheMemory(const CacheLayout& layout, std::size_t max_cached, PrefixIndex& index);

  std::size_t total() const { return layout_.budget(); }
  std::size_t held() const { return bytes_of(&BlockPool::held); }
  std::size_t cached() const { return bytes_of(&BlockPool::cached); }
  std::size_t free() const { return available() - cached(); }
  /// What can be had without taking anything from a sequence.
  std::size_t available() const { return total() - held(); }
  bool can_cache(int group) const { return layout_[group].block_bytes <= max_cached_; }
  int holders(int group, BlockId block) const { return pools_[group].holders(block); }

  /// The block must be available.
  BlockId take(int group);
  void hold(int group, BlockId block) { pools_[group].hold(block); }
  /// An indexed block is cached after its last holder if any of them asked to `keep` it.
  void release(int group, BlockId block, bool keep);
  /// Takes a held block out of the index, so that it may be written again.
  void withdraw(int group, BlockId block);
  void evict_all();

  /// A free block still takes up memory. Lists enough of them to keep all that within the budget.
  void list_discards(std::span<CacheEdits> edits);

 private:
  std::size_t bytes_of(int (BlockPool::*count)() const) const;
  void evict_oldest();

  const CacheLayout& layout_;
  std::size_t max_cached_;
  PrefixIndex& index_;
  std::vector<BlockPool> pools_;
  std::uint64_t releases_ = 0;  ///< The clock of the eviction order.
};

}  // namespace paceline
