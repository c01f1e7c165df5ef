#pragma once

#include <vector>

#include "backend/cpu/buffers.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/thread_pool.h"

namespace paceline::cpu {

/// Runs the delta rule. A task takes one head through all of one sequence's rows.
///
/// Known rows change the head's state where it lies. A guess writes the state after it to one of
/// the thread's spares, which is free again once the guess's last child has read it. So a tree
/// costs a few heads' states for each thread, however many heads and layers there are.
class DeltaScan {
 public:
  DeltaScan(const Kernels& kernels, ThreadPool& threads) : kernels_(kernels), threads_(threads) {}

  void run(const Batch& batch, const DeltaRule& rule);

 private:
  static constexpr int kOwnState = -1;
  static constexpr int kNowhere = -2;

  /// Returns how many spares it takes.
  int choose_targets(const Batch& batch);
  void run_head(const Batch& batch, const DeltaRule& rule, const Batch::Sequence& sequence,
                int head, float* spares) const;
  void finish(const DeltaRule& rule, int row, int head, float* values) const;

  const Kernels& kernels_;
  ThreadPool& threads_;
  std::vector<int>
      targets_;  ///< Where each row writes its state: a spare, or one of the two above.
  std::vector<int> last_child_;
  std::vector<int> free_spares_;
  Scratch spares_;
};

}  // namespace paceline::cpu
