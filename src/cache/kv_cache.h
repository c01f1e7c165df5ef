#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/batch.h"
#include "base/function_ref.h"
#include "cache/block_table.h"
#include "cache/cache_memory.h"

namespace paceline {

/// How far the full group knows some tokens. Tables that have the same match have the same hashes.
struct PrefixMatch {
  int length = 0;
  std::optional<std::uint64_t> last_block;  ///< Set if the other groups could not serve as much.
  std::optional<std::uint64_t> next_block;  ///< Set if the tokens fill another.
};

/// One group's block for the `index`-th kBlockTokens tokens of a sequence, or its state after them.
struct PrefixBlock {
  int group = 0;
  int index = 0;
};

/// How blocks from outside the cache would take a table further than `adopt` can.
struct Restoration {
  int length = 0;                   ///< What it would have computed then.
  std::vector<PrefixBlock> blocks;  ///< Those to bring in. With none, there is nothing to gain.
  int parting = 0;  ///< If not 0, the full group reaches this far, but the others do not.
};

/// The bookkeeping of the paged cache: it says which slots to use and to copy, and never sees a
/// tensor. Amounts of memory are bytes.
///
/// Every full block of computed tokens is in the prefix index, once, and is never written again.
/// A part-filled block is shared only by forks, and a state by forks and the index. Either is
/// copied before one of them writes to it.
///
/// If an allocation fails, the table in hand is fit only to be released, which never fails.
class KvCache {
 public:
  /// At most `max_cached` bytes are kept for prefixes that no sequence holds.
  KvCache(CacheLayout layout, std::size_t max_cached);
  KvCache(const KvCache&) = delete;
  KvCache& operator=(const KvCache&) = delete;

  const CacheLayout& layout() const { return layout_; }
  const CacheMemory& memory() const { return memory_; }
  const PrefixIndex& index() const { return index_; }
  std::size_t available() const { return memory_.available(); }

  /// Extends what the table has computed to the longest prefix of `tokens` that every group serves.
  PrefixMatch adopt(BlockTable& table, std::span<const TokenId> tokens);
  /// Looks for the longest prefix that available memory can hold, given the blocks `outside`. Once
  /// it has one, it goes no further than `enough` bytes of the full group from there.
  Restoration plan_restoration(const BlockTable& table, std::span<const TokenId> tokens,
                               FunctionRef<bool(PrefixBlock)> outside, std::size_t enough) const;
  /// Carries out a plan that was just made. `fill` writes each of its blocks, which are then
  /// indexed as if computed. No edits may be waiting.
  void restore(BlockTable& table, std::span<const TokenId> tokens, const Restoration& plan,
               FunctionRef<void(PrefixBlock, BlockId)> fill);
  /// How much of the full group's match with `tokens` is held by others, and so costs nothing.
  std::size_t bytes_in_common(Tenant tenant, std::span<const TokenId> tokens) const;

  /// The most that the table will hold beyond now on its way to `length`, `chunk` tokens a pass.
  std::size_t bytes_to_reach(const BlockTable& table, int length, int chunk) const;
  /// Where a pass that aims at `length` should stop, so that no snapshot is missed.
  int stop_before(const BlockTable& table, int length) const;
  /// How much of what is available `reserve` would take.
  std::size_t bytes_needed(const BlockTable& table, int length) const;
  /// Makes the slots from `computed` to `length`, and the states, the table's own to write.
  void reserve(BlockTable& table, int length);
  /// Stretches a reservation towards `length`, as far as memory is available. Returns how far.
  int stretch(BlockTable& table, int length);
  /// Moves the guesses on the way to `last_row` from scratch into a reservation, as far as it can
  /// be stretched. Returns how many tokens the table then holds.
  int keep_guesses(BlockTable& table, const Batch& batch, int last_row);
  /// Records that `tokens` are computed. Indexes what they filled, and lets go of what slid out.
  void commit(BlockTable& table, std::span<const TokenId> tokens);

  /// A second holder of all that the table has computed.
  BlockTable fork(const BlockTable& table);
  /// Gives up as little as the layout allows: the last block if it is flat, and otherwise all.
  void shrink(BlockTable& table);
  void release(BlockTable& table);
  /// Frees every block that is only cached, and forgets the edits.
  void evict_all();

  /// Hands over the edits that have gathered. They must be made before the next pass.
  void take_edits(FunctionRef<void(int group, const CacheEdits& edits)> make);

 private:
  void take_over(BlockTable& table, std::span<const NodeId> chain);
  /// The block that the table's next token would change, if it has one yet; or else -1.
  int open_index(const BlockTable& table, int group) const;
  bool shares_open_block(const BlockTable& table, int group) const;
  void add_block(BlockTable& table, int group);
  void own_open_block(BlockTable& table, int group);
  void publish(BlockTable& table, int group, int index);
  void slide(BlockTable& table, int before);
  void move_prefix(BlockTable& table, NodeId held);

  CacheLayout layout_;
  PrefixIndex index_;
  CacheMemory memory_;
  std::array<CacheEdits, kMaxCacheGroups> edits_;
  std::vector<NodeId> chain_;  ///< Kept for its memory alone.
};

}  // namespace paceline
