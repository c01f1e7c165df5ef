#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "paceline/types.h"

namespace paceline {

inline constexpr int kBlockTokens = 32;
/// The longest path of draft nodes that one sequence may bring to a step.
inline constexpr int kMaxDraftDepth = 32;

using BlockId = std::int32_t;
/// Where one token's keys and values live: block * kBlockTokens + offset.
using Slot = std::int32_t;

inline Slot slot_of(std::span<const BlockId> blocks, int position) {
  return blocks[position / kBlockTokens] * kBlockTokens + position % kBlockTokens;
}

/// Copies `count` neighbouring slots, in every layer. Neither run crosses the end of a block.
struct SlotCopy {
  Slot from = 0;
  Slot to = 0;
  int count = 1;
};

/// Stands in a batch for a token that the back end has drawn and the host has not read yet.
constexpr TokenId token_of_pick(int pick) { return -1 - pick; }
constexpr int pick_of_token(TokenId token) { return -1 - token; }

/// The rows of one forward pass: every sequence's, end to end, with no padding.
///
/// A sequence brings a chain of known tokens, whose keys and values go to its own blocks, and then
/// a tree of guesses, whose keys and values go to scratch slots. A row sees the computed tokens,
/// its ancestors and itself, and so nothing that another sequence writes in the same pass.
class Batch {
 public:
  struct Sequence {
    int first_block;  ///< Where its block table starts in `blocks()`.
    int computed;     ///< Tokens already in the cache.
    int first_row;
    int known_rows;
    int draft_rows;  ///< They follow the known rows, and take neighbouring scratch slots.

    /// How many positions its block table holds once the known rows are written.
    int length() const { return computed + known_rows; }
  };

  struct Row {
    TokenId token;  ///< Or a token_of_pick().
    int parent;     ///< An earlier row, or -1 for a sequence's first.
    int position;
    Slot slot;
    int sequence;
  };

  /// Scratch slots start after the pool's `pool_blocks` blocks.
  explicit Batch(int pool_blocks) : first_scratch_(pool_blocks * kBlockTokens) {}

  /// Empties the batch and keeps its memory.
  void clear();

  /// Starts a sequence; `blocks` must cover `computed + known.size()` tokens. Returns the row of
  /// its last known token, which is the root of any guesses.
  int add_sequence(std::span<const BlockId> blocks, int computed, std::span<const TokenId> known);

  /// Hangs a guess on the newest sequence's root or on one of its guesses. Returns the new row.
  int add_draft(TokenId token, int parent_row);

  /// Asks for a row's logits. Returns the row of the logits that will hold them.
  int want_logits(int row);

  std::span<const Sequence> sequences() const { return sequences_; }
  std::span<const Row> rows() const { return rows_; }
  std::span<const BlockId> blocks() const { return blocks_; }
  std::span<const int> logit_rows() const { return logit_rows_; }
  int row_count() const { return static_cast<int>(rows_.size()); }
  int logit_count() const { return static_cast<int>(logit_rows_.size()); }

 private:
  Slot first_scratch_;
  int draft_rows_ = 0;
  std::vector<Sequence> sequences_;
  std::vector<Row> rows_;
  std::vector<BlockId> blocks_;
  std::vector<int> logit_rows_;
};

}  // namespace paceline
