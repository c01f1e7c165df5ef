#include "base/batch.h"

#include <cassert>

#include "base/numbers.h"
#include "base/vectors.h"

namespace paceline {

Batch::Batch(const CacheLayout& layout) : groups_(layout.size()) {
  for (int group = 0; group < groups_; ++group) {
    first_scratch_[group] = layout.capacity(group) * kBlockTokens;
  }
}

void Batch::clear() {
  draft_rows_ = 0;
  sequences_.clear();
  rows_.clear();
  for (std::vector<BlockId>& blocks : blocks_) blocks.clear();
  logit_rows_.clear();
}

void Batch::reserve_sequence(int length, int rows) {
  reserve_more(sequences_, 1);
  reserve_more(rows_, rows);
  reserve_more(logit_rows_, rows);
  for (int group = 0; group < groups_; ++group) {
    reserve_more(blocks_[group], divide_up(length, kBlockTokens));
  }
}

int Batch::add_sequence(const GroupBlocks& blocks, int computed, std::span<const TokenId> known) {
  const int root = add_sequence(blocks[0], computed, known);
  const std::size_t count = divide_up(sequences_.back().length(), kBlockTokens);
  for (int group = 1; group < groups_; ++group) {
    // Any block of the sequence can stand in for those that are never read, and a state for itself.
    const std::vector<BlockId>& own = blocks[group];
    for (std::size_t i = 0; i < count; ++i) {
      blocks_[group].push_back(i < own.size() && own[i] != kNoBlock ? own[i] : own.back());
    }
  }
  return root;
}

int Batch::add_sequence(std::span<const BlockId> blocks, int computed,
                        std::span<const TokenId> known) {
  const int index = static_cast<int>(sequences_.size());
  const Sequence sequence{.first_block = static_cast<int>(blocks_[0].size()),
                          .computed = computed,
                          .first_row = row_count(),
                          .known_rows = static_cast<int>(known.size()),
                          .draft_rows = 0};
  const std::size_t needed = divide_up(sequence.length(), kBlockTokens);
  assert(!known.empty() && needed <= blocks.size());
  sequences_.push_back(sequence);
  const auto table = blocks.first(needed);
  blocks_[0].insert(blocks_[0].end(), table.begin(), table.end());

  int parent = -1;
  int position = computed;
  for (const TokenId token : known) {
    rows_.push_back({token, parent, position, slot_of(table, position), index});
    parent = row_count() - 1;
    ++position;
  }
  return parent;
}

int Batch::add_draft(TokenId token, int parent_row) {
  Sequence& sequence = sequences_.back();
  const Row parent = rows_[parent_row];
  assert(parent_row >= sequence.first_row + sequence.known_rows - 1);
  assert(parent.position + 1 - sequence.length() < kMaxDraftDepth);
  rows_.push_back(
      {token, parent_row, parent.position + 1, first_scratch_[0] + draft_rows_, parent.sequence});
  ++sequence.draft_rows;
  ++draft_rows_;
  return row_count() - 1;
}

int Batch::want_logits(int row) {
  logit_rows_.push_back(row);
  return logit_count() - 1;
}

}  // namespace paceline
