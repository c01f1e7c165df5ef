#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "cache/block_pool.h"
#include "cache/prefix_index.h"
#include "model/model.h"

namespace paceline {

/// The blocks of a drafter's own KV store. Full blocks of true tokens are shared, and kept for
/// later prompts. Nobody is preempted: a sequence that does not fit is simply not drafted for.
class DraftPool {
 public:
  struct Table {
    std::vector<BlockId> blocks;
    int computed = 0;
    /// For a model with a state group: one for the true tokens, and one to guess on.
    std::vector<BlockId> states;
    int shared = 0;                ///< How many of the blocks may never be written again.
    NodeId prefix = kEmptyPrefix;  ///< What they hold.
  };

  /// The layout has no window group.
  DraftPool(const ModelLimits& limits, const CacheLayout& layout);

  bool has_states() const { return state_bytes_ > 0; }

  /// Offers the table's full blocks to others, and takes those that others have computed. `tokens`
  /// are the true ones, by position; the last is left to compute. States cannot be shared.
  void share(Table& table, Tenant tenant, std::span<const TokenId> tokens);

  bool fits(const Table& table, int length) const;
  /// Returns false if there is no room for `length` positions.
  bool reserve(Table& table, int length);
  /// Reserves `length` positions, and works off the backlog until the rest fits the table's share
  /// of a pass among `sharers`. `compute` runs a pass up to a position, and moves `computed` there.
  /// Returns false if there is no room.
  bool catch_up(Table& table, int length, int sharers, FunctionRef<void(int end)> compute);
  void release(Table& table);

 private:
  void evict();

  BlockPool pool_;
  BlockPool states_;
  PrefixIndex index_;
  std::size_t block_bytes_;
  std::size_t state_bytes_;
  std::size_t budget_;
  int rows_;
  int context_;
};

}  // namespace paceline
