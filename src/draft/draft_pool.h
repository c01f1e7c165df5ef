#pragma once

#include <algorithm>
#include <vector>

#include "base/function_ref.h"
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
      : pool_(limits.pool_blocks), rows_(limits.rows), context_(limits.context) {}

  bool fits(const Table& table, int length) const {
    return length <= context_ && missing(table, length) <= pool_.free();
  }

  /// Reserves `length` positions, and works off the backlog until the rest fits the table's share
  /// of a pass among `sharers`. `compute` runs a pass up to a position, and moves `computed` there.
  /// Returns false if there is no room.
  bool catch_up(Table& table, int length, int sharers, FunctionRef<void(int end)> compute) {
    if (!fits(table, length)) return false;
    while (missing(table, length) > 0) table.blocks.push_back(pool_.allocate());
    while (length - table.computed > rows_ / sharers) {
      compute(std::min(length - 1, table.computed + rows_));
    }
    return true;
  }

  void release(Table& table) {
    for (const BlockId block : table.blocks) pool_.release(block);
    table = {};
  }

 private:
  static int missing(const Table& table, int length) {
    return divide_up(length, kBlockTokens) - static_cast<int>(table.blocks.size());
  }

  BlockPool pool_;
  int rows_;
  int context_;
};

}  // namespace paceline
