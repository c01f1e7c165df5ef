#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "cache/block_pool.h"
#include "cache/prefix_index.h"

namespace paceline {

/// Where one sequence's keys and values are. Only a KvCache changes it.
struct BlockTable {
  Tenant tenant = 0;
  std::vector<BlockId> blocks;
  int computed = 0;  ///< Leading tokens whose keys and values the blocks hold.

  int capacity() const { return static_cast<int>(blocks.size()) * kBlockTokens; }
};

/// The bookkeeping of the paged KV cache: it says which slots to use and to copy, and never sees
/// a tensor.
///
/// Every full block of computed tokens is in the prefix index, once, and is never written again.
/// A part-filled block is shared only by forks, and is copied before one of them writes to it.
class KvCache {
 public:
  /// At most `max_cached` blocks are kept for prefixes that no sequence holds.
  KvCache(int total_blocks, int max_cached);

  const BlockPool& pool() const { return pool_; }
  /// Blocks that can be had without taking any from a sequence.
  int available() const { return pool_.free() + pool_.cached(); }

  /// Extends what the table has computed with the indexed blocks that spell `tokens`.
  void adopt(BlockTable& table, std::span<const TokenId> tokens);
  /// How many of the blocks that an empty table would adopt are held by others, and so cost
  /// nothing.
  int blocks_in_common(Tenant tenant, std::span<const TokenId> tokens) const;
  /// Equal for two tables that would compute the same full block of their `tokens` next.
  static std::optional<std::uint64_t> next_block_hash(const BlockTable& table,
                                                      std::span<const TokenId> tokens);

  /// How many available blocks `reserve` would take.
  int blocks_needed(const BlockTable& table, int length) const;
  /// Makes the slots from `computed` to `length` the table's own to write. The blocks must be
  /// available, and any copy that this adds to `copies` must be made first.
  void reserve(BlockTable& table, int length, std::vector<SlotCopy>& copies);
  /// Stretches a reservation towards `length`, as far as blocks are available. Returns how far.
  int stretch(BlockTable& table, int length);
  /// Records that `tokens` are computed, and indexes the blocks that they filled.
  void commit(BlockTable& table, std::span<const TokenId> tokens);

  /// A second holder of all that the table has computed.
  BlockTable fork(const BlockTable& table);
  /// Gives up the last block, and the tokens computed in it.
  void drop_last_block(BlockTable& table);
  void release(BlockTable& table);
  /// Frees every block that is only cached.
  void evict_all();

 private:
  bool must_copy(const BlockTable& table) const;
  BlockId take_block();
  void release_block(BlockId block);
  void point_at(BlockTable& table, int index, BlockId block);

  BlockPool pool_;
  PrefixIndex index_;
  int max_cached_;
};

}  // namespace paceline
