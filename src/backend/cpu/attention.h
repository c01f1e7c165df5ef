#pragma once

#include <vector>

#include "backend/cpu/buffers.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/thread_pool.h"

namespace paceline::cpu {

/// Shares a batch's attention among the threads.
///
/// A *query* is one head of one row. A task takes a few tiles of a sequence's queries that read the
/// same cached head, and runs them through one segment after another. When that leaves threads
/// idle, each segment becomes a task. Either way segments are merged from left to right.
class PagedAttention {
 public:
  PagedAttention(const Kernels& kernels, ThreadPool& threads);

  void store(const Batch& batch, const KvWrite& write);
  void attend(const Batch& batch, const Attention& attention);

 private:
  struct Task {
    int sequence;
    int head;
    int first_query;  ///< Counted within the sequence: row by row, and by head within a row.
    int queries;
    int first_segment;  ///< The earliest that any of its queries sees.
    int segments;
    // All its queries see the positions from the first of these up to the second.
    int shared_start;
    int shared_end;
    /// It is the only reader of its rows' keys and values, so they need no round of their own.
    bool stores;

    int start_of(int segment) const { return (first_segment + segment) * kSegmentTokens; }
  };
  struct Workspace {
    QueryTile tiles[kTaskTiles];
    Mixture totals[kTaskTiles];
    Mixture next[kTaskTiles];
  };
  class Layer;

  void plan(const Batch& batch, const Layer& layer);
  /// Past the last task, the last again.
  Task task_at(int index) const;
  /// For the tasks that do not store as they attend.
  void store_beforehand(const Layer& layer);
  void attend_by_tasks(const Layer& layer);
  void attend_by_segments(const Layer& layer);

  const Kernels& kernels_;
  ThreadPool& threads_;
  std::vector<Task> first_head_;  ///< Every other head has the same tasks.
  int task_count_ = 0;
  std::vector<Workspace> workspaces_;
  Scratch mixtures_;
};

}  // namespace paceline::cpu
