#pragma once

#include <memory>
#include <span>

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

  static std::size_t bytes(int outputs, int inputs, WeightType type) {
    return divide_up(outputs, kPanelWidth) * panel_bytes(type, divide_up(inputs, kInputBlock));
  }

  WeightType type() const { return type_; }
  bool gated() const { return gated_; }
  int inputs() const { return inputs_; }
  int blocks() const { return divide_up(inputs_, kInputBlock); }
  int panels() const { return divide_up(outputs_, panel_outputs()); }
  int panel_outputs() const { return gated_ ? kLanes : kPanelWidth; }
  std::byte* panel(int index) const { return memory_.get() + index * panel_bytes(type_, blocks()); }

  /// One output's weights, as the products see them.
  void unpack(int output, float* weights) const;

 private:
  WeightType type_;
  bool gated_;
  int inputs_;
  int outputs_ = 0;
  std::shared_ptr<std::byte> memory_;
};

inline const CpuMatrix& on_cpu(const Matrix& matrix) {
  return static_cast<const CpuMatrix&>(matrix);
}

}  // namespace paceline::cpu
