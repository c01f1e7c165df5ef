#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/cpu/buffers.h"
#include "backend/cpu/matrix.h"

// An adapter's product has two halves. `down` narrows each input row to a few numbers, as an
// ordinary matrix. `up` widens those again a panel at a time, and they join the base's product as
// biases of that row: before any gate, and without touching the other rows.

namespace paceline::cpu {

class CpuLowRank : public LowRank {
 public:
  CpuLowRank(const CpuMatrix& base, const LowRankFactors& factors, const Kernels& kernels,
             WeightArena& arena);

  const CpuMatrix& down() const { return *down_; }
  /// Whether `down` takes the very tiles that are prepared for the base.
  bool shares_tiles() const { return shares_tiles_; }
  const LowRankKernels& up_kernels() const { return up_kernels_; }
  /// Does `job` with the weights of one panel.
  void widen(int panel, LowRankJob& job) const;

 private:
  /// The groups that are not 0 in 16 columns. Fused tensors each have their own run of terms.
  struct Strip {
    int first = 0;
    int groups = 0;
    std::size_t offset = 0;
  };

  void pack_up(const CpuMatrix& base, const LowRankFactors& factors, bool as_floats,
               WeightArena& arena);

  std::unique_ptr<CpuMatrix> down_;
  bool shares_tiles_;
  LowRankKernels up_kernels_;
  std::vector<Strip> strips_;  ///< Two for each panel, and then empty ones to look ahead to.
  std::shared_ptr<std::byte> up_;
};

/// The adapters' part in one projection at a time.
class LowRankRows {
 public:
  /// Narrows each row that has an adapter. `tiles` are the rows as prepared for the base.
  void narrow(const Projection& projection, const std::byte* tiles, ThreadPool& threads);
  /// Gives a product biases for each row, in `sums`: its own, plus what that row's adapter adds.
  void widen(int panel, int first_row, ProductJob& job, float (*sums)[kPanelWidth]) const;

 private:
  /// One panel of one adapter, for those rows of some tiles that have it.
  struct Task {
    const CpuLowRank* adapter;
    int first_row;  ///< The start of a tile.
    int end_row;
    int panel;
  };

  const ProductKernels& kernels_of(const CpuLowRank& adapter) const {
    return adapter.down().kernels().for_rows(static_cast<int>(adapters_.size()));
  }
  void list_tasks(int threads);
  void run(const Task& task, const std::byte* tiles) const;

  std::span<const LowRank* const> adapters_;
  std::vector<int> run_ends_;  ///< For each row, the next with another adapter.
  std::vector<Task> tasks_;
  Scratch own_tiles_;
  Scratch memory_;
  std::byte* narrowed_ = nullptr;
  std::size_t stride_ = 0;
};

}  // namespace paceline::cpu
