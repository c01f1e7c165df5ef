#include "cache/block_pool.h"

#include <cassert>

#include "base/vectors.h"

namespace paceline {

BlockId BlockPool::allocate() {
  assert(free() > 0);
  std::vector<BlockId>& used = dirty_.empty() ? cleaned_ : dirty_;
  auto block = static_cast<BlockId>(blocks_.size());
  if (used.empty()) {
    // So that giving a block back cannot fail.
    reserve_more(dirty_, blocks_.size() + 1);
    reserve_more(cleaned_, blocks_.size() + 1);
    blocks_.emplace_back();
  } else {
    block = used.back();
    used.pop_back();
  }
  blocks_[block] = {.holders = 1};
  ++held_;
  return block;
}

void BlockPool::hold(BlockId block) {
  if (blocks_[block].holders++ > 0) return;
  uncache(block);
  ++held_;
}

bool BlockPool::release(BlockId block, std::uint64_t now) {
  assert(holders(block) > 0);
  if (--blocks_[block].holders > 0) return false;
  --held_;
  if (!blocks_[block].kept) {
    dirty_.push_back(block);
    return true;
  }
  blocks_[block] = {.kept = true, .older = newest_, .cached_at = now};
  (newest_ == kNoBlock ? oldest_ : blocks_[newest_].newer) = block;
  newest_ = block;
  ++cached_;
  return false;
}

BlockId BlockPool::evict() {
  assert(cached_ > 0);
  const BlockId block = oldest_;
  uncache(block);
  dirty_.push_back(block);
  return block;
}

BlockId BlockPool::clean() {
  cleaned_.push_back(dirty_.back());
  dirty_.pop_back();
  return cleaned_.back();
}

void BlockPool::uncache(BlockId block) {
  const Block& links = blocks_[block];
  (links.older == kNoBlock ? oldest_ : blocks_[links.older].newer) = links.newer;
  (links.newer == kNoBlock ? newest_ : blocks_[links.newer].older) = links.older;
  --cached_;
}

}  // namespace paceline
