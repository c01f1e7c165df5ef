#pragma once

#include "backend/cpu/buffers.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/thread_pool.h"

namespace paceline::cpu {

/// Rounds the input rows into `scratch` once, and then shares the panels among the threads.
void project(const Projection& projection, const Kernels& kernels, ThreadPool& threads,
             Scratch& scratch);

}  // namespace paceline::cpu
