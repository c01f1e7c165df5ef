#include "base/batch.h"

#include <cassert>

#include "base/numbers.h"

namespace paceline {

void Batch::clear() {
  draft_rows_ = 0;
  sequences_.clear();
  rows_.clear();
  blocks_.clear();
  logit_rows_.clear();
}

int Batch::add_sequence(std::span<const BlockId> blocks, int computed,
                        std::span<const TokenId> known) {
  const int index = static_cast<int>(sequences_.size());
  const Sequence sequence{.first_block = static_cast<int>(blocks_.size()),
                          .computed = computed,
                          .first_row = row_count(),
                          .known_rows = static_cast<int>(known.size()),
                          .draft_rows = 0};
  const std::size_t needed = divide_up(sequence.length(), kBlockTokens);
  assert(!known.empty() && needed <= blocks.size());
  sequences_.push_back(sequence);
  const auto table = blocks.first(needed);
  blocks_.insert(blocks_.end(), table.begin(), table.end());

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
      {token, parent_row, parent.position + 1, first_scratch_ + draft_rows_, parent.sequence});
  ++sequence.draft_rows;
  ++draft_rows_;
  return row_count() - 1;
}

int Batch::want_logits(int row) {
  logit_rows_.push_back(row);
  return logit_count() - 1;
}

}  // namespace paceline
