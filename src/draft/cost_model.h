#pragma once

#include <cstdint>

#include "base/batch.h"

namespace paceline {

/// What the time of a forward pass depends on.
struct PassSize {
  int rows = 0;
  int logit_rows = 0;
  std::int64_t attended = 0;  ///< Each row's context, summed.
  std::int64_t cached = 0;    ///< Each sequence's context, summed: the keys and values to read.
};

PassSize size_of(const Batch& batch);

/// Learns, from the passes that ran, how long any pass takes.
class CostModel {
 public:
  void observe(const PassSize& size, double seconds);
  /// Never falls as a size grows.
  double seconds(const PassSize& size) const;
};

}  // namespace paceline
