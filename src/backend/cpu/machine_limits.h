#pragma once

#include "backend/backend.h"
#include "backend/cpu/isa.h"
#include "backend/cpu/thread_pool.h"
#include "base/system.h"

namespace paceline::cpu {

/// Measures what no kernel can beat on this machine. Each call takes a few tens of milliseconds.
class MachineLimits {
 public:
  explicit MachineLimits(const BackendOptions& options);

  /// Reading far more memory than any cache holds.
  double bytes_per_second();
  /// Multiplying and adding bytes, which count as two operations.
  double operations_per_second();

 private:
  Isa isa_;
  ThreadPool threads_;
  Pages memory_;
};

}  // namespace paceline::cpu
