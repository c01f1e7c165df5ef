#include "backend/cuda/status.h"

#include "support/error.h"

namespace paceline::cuda {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  fail(ErrorKind::device, "the GPU failed while {}: {}", doing, cudaGetErrorString(status));
}

}  // namespace paceline::cuda
