#pragma once

#include "backend/cpu/buffers.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/thread_pool.h"

// Operations that treat each head's columns on their own.

namespace paceline::cpu {

void norm_heads(const HeadNorm& norm, const Kernels& kernels, ThreadPool& threads,
                Scratch& scratch);
void project_heads(const HeadProjection& projection, ThreadPool& threads, Scratch& scratch);

}  // namespace paceline::cpu
