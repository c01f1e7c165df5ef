#pragma once

#include <vector>

#include "backend/cpu/buffers.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/thread_pool.h"

namespace paceline::cpu {

/// The operations that only encoders have, shared among the threads.
class Encoding {
 public:
  Encoding(const Kernels& kernels, ThreadPool& threads) : kernels_(kernels), threads_(threads) {}

  void layer_norm(const LayerNorming& norming);
  void attend(const Batch& batch, const TwoWayAttention& attention);

 private:
  /// Some neighbouring queries of one sequence.
  struct Stretch {
    const Batch::Sequence* sequence;
    int first;
  };

  const Kernels& kernels_;
  ThreadPool& threads_;
  std::vector<Stretch> stretches_;
  Scratch scratch_;
};

}  // namespace paceline::cpu
