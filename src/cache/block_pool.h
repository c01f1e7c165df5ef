#pragma once

#include <cstdint>
#include <vector>

#include "base/cache_layout.h"

namespace paceline {

/// Counts who holds each block of one group. A block is free, held, or cached: held by nobody, but
/// kept for its contents until its turn comes to be evicted. Always, free + cached + held = total.
class BlockPool {
 public:
  explicit BlockPool(int total) : total_(total) {}

  int total() const { return total_; }
  int free() const { return total_ - cached_ - held_; }
  int cached() const { return cached_; }
  int held() const { return held_; }
  /// Free blocks that have been written to, and so take up memory.
  int dirty() const { return static_cast<int>(dirty_.size()); }
  int holders(BlockId block) const { return blocks_[block].holders; }

  /// Free to held. Dirty blocks go first, so memory is touched only as needed.
  BlockId allocate();
  /// Adds a holder to a held or cached block.
  void hold(BlockId block);
  /// Says whether a held block is worth caching once nobody holds it. A new one is not.
  void set_kept(BlockId block, bool kept) { blocks_[block].kept = kept; }
  /// Takes a holder away. After the last, the block is cached as of `now`, or else free. Returns
  /// whether it is free.
  bool release(BlockId block, std::uint64_t now = 0);

  /// Since when the next block to be evicted has been cached.
  std::uint64_t oldest_time() const { return blocks_[oldest_].cached_at; }
  /// Cached to free, for the block that has been cached longest. Returns it.
  BlockId evict();
  /// Returns a dirty block, which is taken to be clean from now on.
  BlockId clean();

 private:
  struct Block {
    int holders = 0;
    bool kept = false;
    BlockId older = kNoBlock;  ///< With `newer`, its neighbours among the cached.
    BlockId newer = kNoBlock;
    std::uint64_t cached_at = 0;
  };

  void uncache(BlockId block);

  int total_;
  int cached_ = 0;
  int held_ = 0;
  std::vector<Block> blocks_;  ///< Those that have ever been handed out.
  std::vector<BlockId> dirty_;
  std::vector<BlockId> cleaned_;
  BlockId oldest_ = kNoBlock;
  BlockId newest_ = kNoBlock;
};

}  // namespace paceline
