#pragma once

#include <vector>

#include "backend/cpu/buffers.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/thread_pool.h"

namespace paceline::cpu {

/// Runs a recurrence whose heads each have a matrix for a state. A task takes one head through all
/// of one sequence's rows.
///
/// Known rows change the head's state where it lies. A guess writes the state after it to one of
/// the thread's spares, which is free again once the guess's last child has read it. So a tree
/// costs a few heads' states for each thread, however many heads and layers there are.
class HeadScan {
 public:
  struct Rule {
    int heads;
    int key_size;
    int value_size;
    StatePlace state;
    void (*advance)(const ScanJob& job);
    /// Gives all but where the token's states and its output are.
    FunctionRef<ScanToken(int row, int head)> token_of;
    /// Takes a token's output, and may write on it.
    FunctionRef<void(int row, int head, float* values)> finish;
  };

  explicit HeadScan(ThreadPool& threads) : threads_(threads) {}

  void run(const Batch& batch, const Rule& rule);

 private:
  static constexpr int kOwnState = -1;
  static constexpr int kNowhere = -2;

  /// Returns how many spares it takes.
  int choose_targets(const Batch& batch);
  void run_head(const Batch& batch, const Rule& rule, const Batch::Sequence& sequence, int head,
                float* spares) const;

  ThreadPool& threads_;
  /// Where each row writes its state: a spare, or one of the two above.
  std::vector<int> targets_;
  std::vector<int> last_child_;
  std::vector<int> free_spares_;
  Scratch spares_;
};

}  // namespace paceline::cpu
