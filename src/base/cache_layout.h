#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

// The words in which a model and the cache's bookkeeping talk about memory.

namespace paceline {

inline constexpr int kBlockTokens = 32;
inline constexpr int kMaxBlocks = 1 << 25;  // A Slot has 31 bits.
inline constexpr int kMaxCacheGroups = 4;

/// Counted within a group.
using BlockId = std::int32_t;
inline constexpr BlockId kNoBlock = -1;
/// Where one token's keys and values live: block * kBlockTokens + offset.
using Slot = std::int32_t;

inline Slot slot_of(std::span<const BlockId> blocks, int position) {
  return blocks[position / kBlockTokens] * kBlockTokens + position % kBlockTokens;
}

/// One sequence's blocks in each group.
using GroupBlocks = std::array<std::vector<BlockId>, kMaxCacheGroups>;

/// The layers that have the same need of the past, and so share their blocks' ids.
struct CacheGroup {
  enum class Kind {
    full,    ///< A block for every kBlockTokens tokens.
    window,  ///< The same, but those that have slid out of the window are kNoBlock.
    state,   ///< One block, which sums up all the tokens so far.
  };

  Kind kind = Kind::full;
  std::size_t block_bytes = 1;  ///< Over all of its layers.
  int window = 0;               ///< The most positions that a token sees, its own included.

  bool is_state() const { return kind == Kind::state; }
  /// The earliest block that the token at `position` reads.
  int first_block(int position) const {
    return kind == Kind::window ? std::max(position + 1 - window, 0) / kBlockTokens : 0;
  }
  /// The most blocks that a sequence holds on its way to `length` tokens, `chunk` in a pass.
  int most_blocks(int length, int chunk) const;
};

/// A model's groups, and the one budget that they all draw on. Group 0 is the full one.
class CacheLayout {
 public:
  /// The budget is what one sequence of `pool_blocks` blocks would take if no window slid.
  explicit CacheLayout(int pool_blocks, std::vector<CacheGroup> groups = {CacheGroup{}});

  int size() const { return static_cast<int>(groups_.size()); }
  const CacheGroup& operator[](int group) const { return groups_[group]; }
  /// With only the full group, a sequence can be taken up again at any block.
  bool is_flat() const { return size() == 1; }

  std::size_t budget() const { return budget_; }
  /// What kBlockTokens more tokens take, in all groups together.
  std::size_t block_bytes() const { return block_bytes_; }
  /// How many blocks a group could have if it took the whole budget. Scratch blocks come after.
  int capacity(int group) const;
  /// The most tokens that one sequence can have computed, with the budget to itself.
  int longest_sequence() const;

 private:
  std::vector<CacheGroup> groups_;
  std::size_t block_bytes_ = 0;
  std::size_t budget_ = 0;
};

/// Copies `count` neighbouring slots, in every layer of a group. Neither run crosses the end of a
/// block. In a state group it copies the whole block.
struct SlotCopy {
  Slot from = 0;
  Slot to = 0;
  int count = 1;
};

/// Advances a state by one of the last pass's guesses, which came true.
struct Replay {
  int guess = 0;  ///< Counted among that pass's guesses.
  BlockId state = 0;
};

/// What the bookkeeping asks a model to do to one group's memory. The copies come first.
struct CacheEdits {
  /// In a flat layout, none of these reads or writes a slot that another writes.
  std::vector<SlotCopy> copies;
  std::vector<Replay> replays;    ///< One state's are neighbours, and in order.
  std::vector<BlockId> discards;  ///< Free blocks whose memory another group needs.

  bool empty() const { return copies.empty() && replays.empty() && discards.empty(); }
};

}  // namespace paceline
