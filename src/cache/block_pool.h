#pragma once

#include <vector>

#include "base/batch.h"

namespace paceline {

inline constexpr BlockId kNoBlock = -1;

/// Counts who holds each block. A block is free, held, or cached: held by nobody, but kept for its
/// contents until its turn comes to be evicted. Always, free + cached + held = total.
class BlockPool {
 public:
  explicit BlockPool(int total) : total_(total) {}

  int total() const { return total_; }
  int free() const { return total_ - static_cast<int>(blocks_.size() - recycled_.size()); }
  int cached() const { return cached_; }
  int held() const { return held_; }
  int holders(BlockId block) const { return blocks_[block].holders; }

  /// Free to held. Blocks that were used before go first, so memory is touched only as needed.
  BlockId allocate();
  /// Adds a holder to a held or cached block.
  void hold(BlockId block);
  /// Takes a holder away. After the last, the block is cached if `keep`, and otherwise free.
  void release(BlockId block, bool keep);
  /// Cached to free, for the block that has been cached longest. Returns it.
  BlockId evict();

 private:
  struct Block {
    int holders = 0;
    BlockId older = kNoBlock;  ///< With `newer`, its neighbours among the cached.
    BlockId newer = kNoBlock;
  };

  void uncache(BlockId block);

  int total_;
  int cached_ = 0;
  int held_ = 0;
  std::vector<Block> blocks_;  ///< Those that have ever been handed out.
  std::vector<BlockId> recycled_;
  BlockId oldest_ = kNoBlock;
  BlockId newest_ = kNoBlock;
};

}  // namespace paceline
