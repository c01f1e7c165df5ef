#include "backend/cuda/batch_plan.h"

#include <algorithm>
#include <bit>

namespace paceline::cuda {
namespace {

/// Up to this many sequences, even two segments are worth running side by side. With more, the card
/// is busy enough that walking through two is quicker than a second kernel.
constexpr std::size_t kFewSequences = 2;

int segments_seen(const RowInfo& row) { return row.position / kSegmentTokens + 1; }

int power_of_two_for(std::size_t count) {
  return count == 0 ? 0 : static_cast<int>(std::bit_ceil(count));
}

}  // namespace

void BatchPlan::build(const Batch& batch, const PickRecord* picks) {
  partials_ = 0;
  spans_.clear();
  split_rows_.clear();
  add_rows(batch);
  for (const Batch::Sequence& sequence : batch.sequences()) add_spans(batch, sequence);
  // The longest start first, so that the multiprocessors end together.
  std::ranges::sort(spans_, {}, [](const Span& s) { return s.first_segment - s.end_segment; });

  int span_rows = 0;
  for (const Span& span : spans_) span_rows = std::max(span_rows, span.rows);
  shape_ = {.rows = batch.row_count(),
            .logit_rows = batch.logit_count(),
            .spans = power_of_two_for(spans_.size()),
            .span_rows = power_of_two_for(span_rows),
            .split_rows = power_of_two_for(split_rows_.size())};
  spans_.resize(shape_.spans);
  split_rows_.resize(shape_.split_rows, -1);
  pack(batch, picks);
}

void BatchPlan::add_rows(const Batch& batch) {
  rows_.clear();
  tables_.assign(batch.blocks().begin(), batch.blocks().end());
  for (const Batch::Row& row : batch.rows()) {
    const Batch::Sequence& sequence = batch.sequences()[row.sequence];
    const RowInfo info{.token = row.token,
                       .position = row.position,
                       .slot = row.slot,
                       .length = sequence.length(),
                       .blocks = sequence.first_block,
                       .guesses = static_cast<int>(tables_.size())};
    for (int depth = 0; depth < row.position - info.length; ++depth) {
      const Slot ancestor = tables_[rows_[row.parent].guesses + depth];
      tables_.push_back(ancestor);
    }
    if (row.position >= info.length) tables_.push_back(row.slot);
    rows_.push_back(info);
  }
}

void BatchPlan::add_spans(const Batch& batch, const Batch::Sequence& sequence) {
  const int first = sequence.first_row;
  const int end = first + sequence.known_rows + sequence.draft_rows;
  int partials = 0;
  for (int row = first; row < end; ++row) partials += segments_seen(rows_[row]);
  // A few rows fill the card only if their segments run side by side.
  const int unsplit_segments = batch.sequences().size() <= kFewSequences ? 1 : 2;
  const bool split = end - first <= kSpanRows && partials > unsplit_segments * (end - first) &&
                     partials_ + partials <= partial_capacity_;

  int shared_segments = 0;
  if (split) {
    for (int row = first; row < end; ++row) {
      rows_[row].first_partial = partials_;
      partials_ += segments_seen(rows_[row]);
      split_rows_.push_back(row);
    }
    // All branches of a tree read the segments before its first guess together.
    shared_segments = sequence.length() / kSegmentTokens;
    for (int segment = 0; segment < shared_segments; ++segment) {
      spans_.push_back({first, end - first, segment, segment + 1});
    }
  }
  // Otherwise a span is a chain: its last row sees all that the others see.
  int chain = first;
  for (int row = first + 1; row <= end; ++row) {
    if (row < end && batch.rows()[row].parent == row - 1 && row - chain < kSpanRows) continue;
    add_span(chain, row, shared_segments, split);
    chain = row;
  }
}

void BatchPlan::add_span(int first_row, int end_row, int first_segment, bool split) {
  const int end_segment = segments_seen(rows_[end_row - 1]);
  const int step = split ? 1 : end_segment;
  for (int segment = first_segment; segment < end_segment; segment += step) {
    spans_.push_back({first_row, end_row - first_row, segment, segment + step});
  }
}

void BatchPlan::pack(const Batch& batch, const PickRecord* picks) {
  bytes_.clear();
  const auto append = [&](auto values) {
    const std::span<const std::byte> added = std::as_bytes(values);
    bytes_.insert(bytes_.end(), added.begin(), added.end());
  };
  append(std::span(&picks, 1));
  append(std::span(rows_));
  append(batch.logit_rows());
  append(std::span(spans_));
  append(std::span(split_rows_));
  append(std::span(tables_));
}

BatchView BatchPlan::view(const std::byte* base) const {
  const auto take = [&base]<class T>(const T*& part, int count) {
    part = reinterpret_cast<const T*>(base);
    base = reinterpret_cast<const std::byte*>(part + count);
  };
  BatchView view{.shape = shape_};
  take(view.picks, 1);
  take(view.rows, shape_.rows);
  take(view.logit_rows, shape_.logit_rows);
  take(view.spans, shape_.spans);
  take(view.split_rows, shape_.split_rows);
  take(view.tables, 0);
  return view;
}

}  // namespace paceline::cuda
