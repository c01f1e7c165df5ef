#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/cache_layout.h"
#include "paceline/types.h"

namespace paceline {

struct Adapter;

/// The longest path of draft nodes that one sequence may bring to a step.
inline constexpr int kMaxDraftDepth = 32;

/// Stands in a batch for a token that the back end has drawn and the host has not read yet.
constexpr TokenId token_of_pick(int pick) { return -1 - pick; }
constexpr int pick_of_token(TokenId token) { return -1 - token; }

/// The rows of one forward pass: every sequence's, end to end, with no padding.
///
/// A sequence brings a chain of known tokens, which go into its own blocks and states, and then a
/// tree of guesses, which leave their traces only in scratch slots. A row sees the computed tokens,
/// its ancestors and itself, and so nothing that another sequence writes in the same pass.
class Batch {
 public:
  struct Sequence {
    int first_block;  ///< Where its block table starts in each group's `blocks`.
    int computed;     ///< Tokens already in the cache.
    int first_row;
    int known_rows;
    int draft_rows;  ///< They follow the known rows, and take neighbouring scratch slots.
    const Adapter* adapter = nullptr;

    /// How many positions its block table holds once the known rows are written.
    int length() const { return computed + known_rows; }
  };

  struct Row {
    TokenId token;  ///< Or a token_of_pick().
    int parent;     ///< An earlier row, or -1 for a sequence's first.
    int position;
    Slot slot;  ///< In the full group.
    int sequence;
  };

  explicit Batch(const CacheLayout& layout);
  /// For a flat layout.
  explicit Batch(int pool_blocks) : Batch(CacheLayout(pool_blocks)) {}

  /// Empties the batch and keeps its memory.
  void clear();

  /// Makes room for one more sequence, so that adding it cannot fail halfway.
  void reserve_sequence(int length, int rows);

  /// Starts a sequence; `blocks` must cover `computed + known.size()` tokens. Returns the row of
  /// its last known token, which is the root of any guesses.
  int add_sequence(const GroupBlocks& blocks, int computed, std::span<const TokenId> known);
  /// For a flat layout.
  int add_sequence(std::span<const BlockId> blocks, int computed, std::span<const TokenId> known);

  /// Makes the newest sequence's rows go through an adapter, unless that is null.
  void adapt(const Adapter* adapter) { sequences_.back().adapter = adapter; }

  /// Hangs a guess on the newest sequence's root or on one of its guesses. Returns the new row.
  int add_draft(TokenId token, int parent_row);

  /// Asks for a row's logits. Returns the row of the logits that will hold them.
  int want_logits(int row);

  std::span<const Sequence> sequences() const { return sequences_; }
  std::span<const Row> rows() const { return rows_; }
  std::span<const BlockId> blocks(int group = 0) const { return blocks_[group]; }
  std::span<const int> logit_rows() const { return logit_rows_; }
  int row_count() const { return static_cast<int>(rows_.size()); }
  int logit_count() const { return static_cast<int>(logit_rows_.size()); }

  /// A row's place among the batch's guesses, or a negative number for a known token.
  int guess(int row) const { return rows_[row].slot - first_scratch_[0]; }
  /// Where a row's keys and values go, in a full or a window group.
  Slot slot(int row, int group) const {
    if (guess(row) >= 0) return first_scratch_[group] + guess(row);
    const int first_block = sequences_[rows_[row].sequence].first_block;
    return slot_of(blocks(group).subspan(first_block), rows_[row].position);
  }
  BlockId state(const Sequence& sequence, int group) const {
    return blocks_[group][sequence.first_block];
  }

 private:
  int groups_;
  std::array<Slot, kMaxCacheGroups> first_scratch_{};
  int draft_rows_ = 0;
  std::vector<Sequence> sequences_;
  std::vector<Row> rows_;
  GroupBlocks blocks_;
  std::vector<int> logit_rows_;
};

}  // namespace paceline
