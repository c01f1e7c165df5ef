#pragma once

#include <cuda_runtime_api.h>

namespace paceline::cuda {

/// Throws a device Error unless `status` is success. `doing` follows "failed while".
void check(cudaError_t status, const char* doing);

}  // namespace paceline::cuda
