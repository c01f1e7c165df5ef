#include "base/cache_layout.h"

#include <cassert>
#include <utility>

#include "base/numbers.h"

namespace paceline {

int CacheGroup::most_blocks(int length, int chunk) const {
  if (is_state()) return 1;
  const int all = divide_up(length, kBlockTokens);
  if (kind == Kind::full) return all;
  const int seen = window - 1 + chunk;
  return std::min(all, 1 + divide_up(seen - 1, kBlockTokens));
}

CacheLayout::CacheLayout(int pool_blocks, std::vector<CacheGroup> groups)
    : groups_(std::move(groups)) {
  assert(size() <= kMaxCacheGroups && groups_.front().kind == CacheGroup::Kind::full);
  for (const CacheGroup& group : groups_) {
    (group.is_state() ? budget_ : block_bytes_) += group.block_bytes;
  }
  budget_ += pool_blocks * block_bytes_;
}

int CacheLayout::capacity(int group) const {
  return static_cast<int>(std::min<std::size_t>(budget_ / groups_[group].block_bytes, kMaxBlocks));
}

int CacheLayout::longest_sequence() const {
  const auto fits = [&](int blocks) {
    std::size_t bytes = 0;
    for (const CacheGroup& group : groups_) {
      bytes += group.most_blocks(blocks * kBlockTokens, 1) * group.block_bytes;
    }
    return bytes <= budget_;
  };
  int blocks = 0;
  for (int stride = kMaxBlocks; stride > 0; stride /= 2) {
    if (blocks + stride <= capacity(0) && fits(blocks + stride)) blocks += stride;
  }
  return blocks * kBlockTokens;
}

}  // namespace paceline
