#pragma once

#include <span>
#include <vector>

#include "backend/cuda/layout.h"
#include "base/batch.h"

namespace paceline::cuda {

/// A batch as the kernels read it, with its attention cut into spans. It keeps its memory from one
/// batch to the next.
class BatchPlan {
 public:
  /// There is room to keep `partials` segments of split rows until they are merged.
  explicit BatchPlan(int partials) : partial_capacity_(partials) {}

  void build(const Batch& batch, const PickRecord* picks);

  /// What to upload.
  std::span<const std::byte> bytes() const { return bytes_; }
  /// Where each part is once `bytes` lie at `base`. Equal shapes give equal views.
  BatchView view(const std::byte* base) const;
  int partial_capacity() const { return partial_capacity_; }

 private:
  void add_rows(const Batch& batch);
  void add_spans(const Batch& batch, const Batch::Sequence& sequence);
  void add_span(int first_row, int end_row, int first_segment, bool split);
  void pack(const Batch& batch, const PickRecord* picks);

  int partial_capacity_;
  int partials_ = 0;
  BatchShape shape_;
  std::vector<RowInfo> rows_;
  std::vector<Span> spans_;
  std::vector<int> split_rows_;
  std::vector<int> tables_;
  std::vector<std::byte> bytes_;
};

}  // namespace paceline::cuda
