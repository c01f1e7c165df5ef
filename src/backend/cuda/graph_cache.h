#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <map>
#include <memory>

#include "backend/cuda/layout.h"
#include "base/function_ref.h"

namespace paceline::cuda {

/// Replays the launches of small batches whose shape keeps coming back.
class GraphCache {
 public:
  /// Calls `launches`, or does as it did for an earlier batch of this shape.
  void run(cudaStream_t stream, const BatchShape& shape, FunctionRef<void()> launches);
  /// For when memory that the launches name has moved.
  void clear() { entries_.clear(); }

 private:
  using Graph = std::unique_ptr<CUgraphExec_st, cudaError_t (*)(cudaGraphExec_t)>;
  struct Entry {
    int runs = 0;
    Graph graph{nullptr, cudaGraphExecDestroy};
  };

  static Graph record(cudaStream_t stream, FunctionRef<void()> launches);

  std::map<std::array<int, 5>, Entry> entries_;
};

}  // namespace paceline::cuda
