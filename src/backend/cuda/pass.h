#pragma once

#include <array>

#include "backend/backend.h"
#include "backend/cuda/batch_plan.h"
#include "backend/cuda/graph_cache.h"
#include "backend/cuda/memory.h"

namespace paceline::cuda {

/// Turns one model's operations into launches, and owns the scratch memory between them.
class DevicePass : public Pass {
 public:
  DevicePass(Stream& stream, int multiprocessors, const PassLimits& limits);

  void run(const Batch& batch, const PickRecord* picks, FunctionRef<void()> operations);

  void embed(const Matrix& table, Rows& output);
  void rotations(const Vector& frequencies, Rows& output);
  void project(const Projection& projection);
  void scale(const Scaling& scaling);
  void attend(const Attention& attention);
  void gather_logit_rows(const Rows& input, Rows& output);

 private:
  /// The operation before wrote these rows as an operand too, which saves the next a kernel.
  struct Staged {
    const float* source = nullptr;
    int rows = 0;
    OperandView operand;
  };

  std::byte* scratch(Buffer& buffer, std::size_t bytes);
  OperandView take_operand(int rows, int width);
  OperandView stage_with(RowsView output, int rows);

  Stream& stream_;
  int multiprocessors_;
  PassLimits limits_;
  BatchPlan plan_;
  GraphCache graphs_;
  BatchView batch_;
  Staged staged_;

  Buffer plan_memory_;
  Buffer queries_;
  Buffer partials_;
  Buffer normed_;
  /// A product may write one while it reads the other.
  std::array<Buffer, 2> operands_;
  int last_operand_ = 0;
};

}  // namespace paceline::cuda
