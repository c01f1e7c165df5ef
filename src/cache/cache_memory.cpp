#include "cache/cache_memory.h"

#include <algorithm>
#include <cassert>
#include <limits>

#include "base/vectors.h"

namespace paceline {

CacheMemory::CacheMemory(const CacheLayout& layout, std::size_t max_cached, PrefixIndex& index)
    : layout_(layout), max_cached_(max_cached), index_(index) {
  for (int group = 0; group < layout.size(); ++group) pools_.emplace_back(layout.capacity(group));
}

BlockId CacheMemory::take(int group) {
  const std::size_t bytes = layout_[group].block_bytes;
  assert(bytes <= available());
  while (free() < bytes || pools_[group].free() == 0) evict_oldest();
  return pools_[group].allocate();
}

void CacheMemory::release(int group, BlockId block, bool keep) {
  const bool indexed = index_.contains(group, block);
  if (keep && indexed) pools_[group].set_kept(block, true);
  if (pools_[group].release(block, ++releases_) && indexed) index_.detach(group, block);
  while (cached() > max_cached_) evict_oldest();
}

void CacheMemory::withdraw(int group, BlockId block) {
  pools_[group].set_kept(block, false);
  index_.detach(group, block);
}

void CacheMemory::evict_all() {
  while (cached() > 0) evict_oldest();
}

void CacheMemory::list_discards(std::span<CacheEdits> edits) {
  if (bytes_of(&BlockPool::dirty) <= free()) return;
  for (int group = 0; group < layout_.size(); ++group) {
    reserve_more(edits[group].discards, pools_[group].dirty());
  }
  for (int group = 0; group < layout_.size(); ++group) {
    while (pools_[group].dirty() > 0 && bytes_of(&BlockPool::dirty) > free()) {
      edits[group].discards.push_back(pools_[group].clean());
    }
  }
}

std::size_t CacheMemory::bytes_of(int (BlockPool::*count)() const) const {
  std::size_t bytes = 0;
  for (int group = 0; group < layout_.size(); ++group) {
    bytes += (pools_[group].*count)() * layout_[group].block_bytes;
  }
  return bytes;
}

void CacheMemory::evict_oldest() {
  const auto pool = std::ranges::min_element(pools_, {}, [](const BlockPool& one) {
    return one.cached() > 0 ? one.oldest_time() : std::numeric_limits<std::uint64_t>::max();
  });
  index_.detach(static_cast<int>(pool - pools_.begin()), pool->evict());
}

}  // namespace paceline
