#pragma once

#include "backend/cpu/generic/prelude.h"

namespace paceline::cpu {

/// Fetches a stretch of memory a line at a time, between the instructions that do the work.
struct Prefetcher {
  const std::byte* base;
  std::size_t offset;
  std::size_t stride;

  /// One step's share of the `kLines` that a block fetches.
  template <int kLines>
  [[gnu::always_inline]] void fetch_for_step(int step) {
    constexpr int kSteps = BlockLayout::kSteps;
    PACELINE_UNROLL
    for (int i = step * kLines / kSteps; i < (step + 1) * kLines / kSteps; ++i) {
      prefetch(base, offset);
      make_opaque(offset += stride);
    }
  }
};

/// Keeps memory busy at any number of rows. The first pass over a panel finds it in cache and the
/// others find it there again, while each fetches a share of what follows, as large as its work.
class Lookahead {
 public:
  /// `work` is that of all the passes, in rows times vectors.
  Lookahead(const std::byte* panel, std::size_t bytes, int work)
      : panel_(panel), bytes_(bytes), bytes_per_work_(bytes / work) {}

  /// The next pass's share, to be fetched in `fetches` even strides.
  Prefetcher take(int work, int fetches) {
    const std::size_t share = bytes_per_work_ * work;
    // The first pass ends just beyond the panel. So if it is the only one, it stays just ahead.
    if (next_ == 0) next_ = kLead + bytes_ - std::min(share, bytes_);
    return {panel_, std::exchange(next_, next_ + share), divide_up(share, fetches)};
  }

 private:
  static constexpr std::size_t kLead = 8192;

  const std::byte* panel_;
  std::size_t bytes_;
  std::size_t bytes_per_work_;
  std::size_t next_ = 0;
};

}  // namespace paceline::cpu
