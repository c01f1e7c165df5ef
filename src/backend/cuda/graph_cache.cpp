#include "backend/cuda/graph_cache.h"

#include "backend/cuda/status.h"

namespace paceline::cuda {
namespace {

/// Beyond this, launching takes no time beside the work.
constexpr int kMostGraphRows = 256;
/// Recording costs about a step, so it waits for a shape to prove common. The direct runs also
/// make all of the scratch memory, which a recording may not do.
constexpr int kDirectRuns = 2;
constexpr std::size_t kMostShapes = 256;

}  // namespace

void GraphCache::run(cudaStream_t stream, const BatchShape& shape, FunctionRef<void()> launches) {
  if (shape.rows > kMostGraphRows) return launches();
  const std::array key{shape.rows, shape.logit_rows, shape.spans, shape.span_rows,
                       shape.split_rows};
  if (entries_.size() >= kMostShapes && !entries_.contains(key)) clear();
  if (entries_[key].runs < kDirectRuns) {
    launches();  // This may clear the entries.
    ++entries_[key].runs;
    return;
  }
  Graph& graph = entries_[key].graph;
  if (!graph) graph = record(stream, launches);
  check(cudaGraphLaunch(graph.get(), stream), "launching a graph");
}

GraphCache::Graph GraphCache::record(cudaStream_t stream, FunctionRef<void()> launches) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "recording a graph");
  cudaGraph_t recorded = nullptr;
  try {
    launches();
  } catch (...) {
    if (cudaStreamEndCapture(stream, &recorded) == cudaSuccess) cudaGraphDestroy(recorded);
    throw;
  }
  check(cudaStreamEndCapture(stream, &recorded), "recording a graph");
  cudaGraphExec_t graph = nullptr;
  const cudaError_t status = cudaGraphInstantiate(&graph, recorded, 0);
  cudaGraphDestroy(recorded);
  check(status, "recording a graph");
  return {graph, cudaGraphExecDestroy};
}

}  // namespace paceline::cuda
