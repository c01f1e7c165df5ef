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
    /// For a model with a state group: one for the true tokens, and one to guess on.
    std::vector<BlockId> states;
  };

  /// The layout has no window group.
  DraftPool(const ModelLimits& limits, const CacheLayout& layout)
      : pool_(layout.capacity(0)),
        states_(layout.capacity(layout.size() - 1)),
        block_bytes_(layout.block_bytes()),
        state_bytes_(layout.is_flat() ? 0 : layout[1].block_bytes),
        budget_(layout.budget()),
        rows_(limits.rows),
        context_(limits.context) {}

  bool has_states() const { return state_bytes_ > 0; }

  bool fits(const Table& table, int length) const {
    const std::size_t blocks = pool_.held() + std::max(missing(table, length), 0);
    const std::size_t states = states_.held() + kStates - table.states.size();
    return length <= context_ && blocks * block_bytes_ + states * state_bytes_ <= budget_;
  }

  /// Reserves `length` positions, and works off the backlog until the rest fits the table's share
  /// of a pass among `sharers`. `compute` runs a pass up to a position, and moves `computed` there.
  /// Returns false if there is no room.
  bool catch_up(Table& table, int length, int sharers, FunctionRef<void(int end)> compute) {
    if (!fits(table, length)) return false;
    while (missing(table, length) > 0) table.blocks.push_back(pool_.allocate());
    while (has_states() && table.states.size() < kStates)
      table.states.push_back(states_.allocate());
    while (length - table.computed > rows_ / sharers) {
      compute(std::min(length - 1, table.computed + rows_));
    }
    return true;
  }

  void release(Table& table) {
    for (const BlockId block : table.blocks) pool_.release(block);
    for (const BlockId state : table.states) states_.release(state);
    table = {};
  }

 private:
  static constexpr std::size_t kStates = 2;

  static int missing(const Table& table, int length) {
    return divide_up(length, kBlockTokens) - static_cast<int>(table.blocks.size());
  }

  BlockPool pool_;
  BlockPool states_;
  std::size_t block_bytes_;
  std::size_t state_bytes_;
  std::size_t budget_;
  int rows_;
  int context_;
};

}  // namespace paceline
