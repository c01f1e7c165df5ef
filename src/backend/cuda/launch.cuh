#pragma once

#include <cuda_runtime.h>

#include "backend/cuda/status.h"

// Every kernel may start before the one ahead of it has ended, which hides the cost of a launch
// and lets a product load weights early. So every kernel calls wait_for_inputs before it writes
// anything, or reads anything but weights and what the host uploaded.

namespace paceline::cuda {

inline constexpr int kWarpLanes = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;

__device__ inline void let_next_kernel_start() {
  asm volatile("griddepcontrol.launch_dependents;");
}
__device__ inline void wait_for_inputs() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

struct Grid {
  dim3 blocks;
  int threads = 0;
  int shared_bytes = 0;
};

/// Kernels can share a multiprocessor only if they divide its memory alike, so all ask for the
/// most shared memory.
inline bool allow_all_shared_memory(const void* kernel) {
  constexpr int kSharedBytes = 227 * 1024;
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "loading a kernel");
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             kSharedBytes - static_cast<int>(attributes.sharedSizeBytes)),
        "loading a kernel");
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                             cudaSharedmemCarveoutMaxShared),
        "loading a kernel");
  return true;
}

template <auto kKernel, class... Args>
void launch(cudaStream_t stream, const Grid& grid, const Args&... args) {
  [[maybe_unused]] static const bool once =
      allow_all_shared_memory(reinterpret_cast<const void*>(kKernel));
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{.gridDim = grid.blocks,
                                  .blockDim = dim3(grid.threads),
                                  .dynamicSmemBytes = static_cast<std::size_t>(grid.shared_bytes),
                                  .stream = stream,
                                  .attrs = &overlap,
                                  .numAttrs = 1};
  check(cudaLaunchKernelEx(&config, kKernel, args...), "launching a kernel");
}

}  // namespace paceline::cuda
