#pragma once

#include <vector>

#include "base/numbers.h"
#include "cache/block_pool.h"
#include "model/model.h"

namespace paceline {

/// The blocks of a drafter's own KV store. Nothing is shared or cached, and nobody is preempted: a
/// sequence that does not fit is simply not drafted for.
class DraftPool {
 public:
  struct Table {
    std::vector<BlockId> blocks;
    int computed = 0;
  };

  explicit DraftPool(const ModelLimits& limits)
      : pool_(limits.pool_blocks), context_(limits.context) {}

  bool fits(const Table& table, int length) const {
    return length <= context_ && missing(table, length) <= pool_.free();
  }

  /// Returns false if there is no room.
  bool reserve(Table& table, int length) {
    if (!fits(table, length)) return false;
    while (missing(table, length) > 0) table.blocks.push_back(pool_.allocate());
    return true;
  }

  void release(Table& table) {
    for (const BlockId block : table.blocks) pool_.release(block, /*keep=*/false);
    table = {};
  }

 private:
  static int missing(const Table& table, int length) {
    return divide_up(length, kBlockTokens) - static_cast<int>(table.blocks.size());
  }

  BlockPool pool_;
  int context_;
};

}  // namespace paceline
