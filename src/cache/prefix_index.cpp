#include "cache/prefix_index.h"

#include <bit>
#include <utility>

namespace paceline {

std::uint64_t PrefixKey::hash() const {
  std::uint64_t state = 0;
  const auto absorb = [&](std::uint64_t word) {
    state = (state ^ word) * 0x9e3779b97f4a7c15ULL;
    state ^= state >> 32;
  };
  absorb(tenant);
  absorb(static_cast<std::uint64_t>(parent));
  for (int i = 0; i < kBlockTokens; i += 2) {
    absorb(static_cast<std::uint64_t>(tokens[i]) << 32 | static_cast<std::uint32_t>(tokens[i + 1]));
  }
  return state;
}

PrefixIndex::PrefixIndex(int total_blocks)
    : buckets_(std::bit_ceil(static_cast<std::size_t>(total_blocks)), kNoBlock) {}

BlockId PrefixIndex::find(const PrefixKey& key) const {
  BlockId block = buckets_[bucket_of(key)];
  while (block != kNoBlock && entries_[block].key != key) block = entries_[block].next;
  return block;
}

bool PrefixIndex::contains(BlockId block) const {
  return std::cmp_less(block, entries_.size()) && entries_[block].present;
}

void PrefixIndex::insert(BlockId block, const PrefixKey& key) {
  if (std::cmp_greater_equal(block, entries_.size())) entries_.resize(block + 1);
  entries_[block] = {key, std::exchange(buckets_[bucket_of(key)], block), true};
}

void PrefixIndex::erase(BlockId block) {
  Entry& entry = entries_[block];
  BlockId* link = &buckets_[bucket_of(entry.key)];
  while (*link != block) link = &entries_[*link].next;
  *link = entry.next;
  entry.present = false;
}

}  // namespace paceline
