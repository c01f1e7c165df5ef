#pragma once

#include "backend/backend.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/thread_pool.h"

namespace paceline::cpu {

/// A task takes some of the channels through all of one sequence's rows.
void convolve(const Batch& batch, const Convolution& convolution, const Kernels& kernels,
              ThreadPool& threads);

}  // namespace paceline::cpu
