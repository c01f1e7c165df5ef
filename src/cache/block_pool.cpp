#include "cache/block_pool.h"

#include <cassert>

namespace paceline {

BlockId BlockPool::allocate() {
  assert(free() > 0);
  auto block = static_cast<BlockId>(blocks_.size());
  if (recycled_.empty()) {
    blocks_.emplace_back();
  } else {
    block = recycled_.back();
    recycled_.pop_back();
  }
  blocks_[block].holders = 1;
  ++held_;
  return block;
}

void BlockPool::hold(BlockId block) {
  if (blocks_[block].holders++ > 0) return;
  uncache(block);
  ++held_;
}

void BlockPool::release(BlockId block, bool keep) {
  assert(holders(block) > 0);
  if (--blocks_[block].holders > 0) return;
  --held_;
  if (!keep) {
    recycled_.push_back(block);
    return;
  }
  blocks_[block].older = newest_;
  blocks_[block].newer = kNoBlock;
  (newest_ == kNoBlock ? oldest_ : blocks_[newest_].newer) = block;
  newest_ = block;
  ++cached_;
}

BlockId BlockPool::evict() {
  assert(cached_ > 0);
  const BlockId block = oldest_;
  uncache(block);
  recycled_.push_back(block);
  return block;
}

void BlockPool::uncache(BlockId block) {
  const Block& links = blocks_[block];
  (links.older == kNoBlock ? oldest_ : blocks_[links.older].newer) = links.newer;
  (links.newer == kNoBlock ? newest_ : blocks_[links.newer].older) = links.older;
  --cached_;
}

}  // namespace paceline
