#include "model/adapter.h"

#include <algorithm>

namespace paceline {

void RowAdapters::assign(const Batch& batch) {
  of_rows_.clear();
  of_logit_rows_.clear();
  if (std::ranges::none_of(batch.sequences(), &Batch::Sequence::adapter)) return;
  for (const Batch::Row& row : batch.rows()) {
    of_rows_.push_back(batch.sequences()[row.sequence].adapter);
  }
  for (const int row : batch.logit_rows()) of_logit_rows_.push_back(of_rows_[row]);
}

std::span<const LowRank* const> RowAdapters::low_ranks(MatrixId matrix, bool only_logit_rows) {
  low_ranks_.clear();
  for (const Adapter* adapter : only_logit_rows ? of_logit_rows_ : of_rows_) {
    low_ranks_.push_back(adapter == nullptr ? nullptr : adapter->low_ranks[matrix.index].get());
  }
  if (std::ranges::count(low_ranks_, nullptr) == std::ssize(low_ranks_)) return {};
  return low_ranks_;
}

}  // namespace paceline
