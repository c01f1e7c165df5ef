#pragma once

#include "backend/backend.h"
#include "backend/cpu/thread_pool.h"

namespace paceline::cpu {

void route(const Routing& routing, ThreadPool& threads);

}  // namespace paceline::cpu
