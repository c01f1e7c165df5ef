#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/thread_pool.h"
#include "base/numbers.h"
#include "base/system.h"

namespace paceline::cpu {

/// Lays matrices end to end, so that small ones get huge pages too.
class WeightArena {
 public:
  /// Zeroed memory. A slab is freed when the last matrix in it is.
  std::shared_ptr<std::byte> take(std::size_t bytes);

 private:
  std::weak_ptr<Pages> slab_;
  std::size_t used_ = 0;
};

/// Weights as panels of 32 outputs, one after the other.
class CpuMatrix : public Matrix {
 public:
  CpuMatrix(std::span<const TensorView> tensors, Fusion fusion, WeightType type,
            const Kernels& kernels, ThreadPool& threads, WeightArena& arena);
  /// Shares the listed panels of a matrix that is not gated.
  CpuMatrix(const CpuMatrix& whole, std::span<const int> panels);

  static std::size_t bytes(int outputs, int inputs, WeightType type, const Kernels& kernels);

  struct Panel {
    const MatrixKernels* kernels;
    std::byte* weights;
  };

  /// The first panel's. Any others among the panels take the same inputs.
  const MatrixKernels& kernels() const { return *panels_.front().kernels; }
  bool gated() const { return gated_; }
  int inputs() const { return inputs_; }
  int blocks() const { return divide_up(inputs_, kInputBlock); }
  /// Whether its gate and its up differ in type. They then have panels of their own, in turn.
  bool is_paired() const { return paired_; }
  /// A pair counts as one.
  int panels() const { return static_cast<int>(panels_.size()) / (paired_ ? 2 : 1); }
  int panel_outputs() const { return gated_ && !paired_ ? kLanes : kPanelWidth; }
  Panel panel(int index) const { return panels_[index]; }

  /// One output's weights, as the products see them, up to the end of a block.
  void unpack(int output, float* weights) const;

 private:
  bool gated_;
  bool paired_ = false;
  int inputs_;
  std::vector<Panel> panels_;
  std::shared_ptr<std::byte> memory_;
};

inline const CpuMatrix& on_cpu(const Matrix& matrix) {
  return static_cast<const CpuMatrix&>(matrix);
}

}  // namespace paceline::cpu
