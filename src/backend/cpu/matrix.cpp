#include "backend/cpu/matrix.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/block_panel.h"
#include "backend/cpu/buffers.h"
#include "backend/fusion.h"
#include "support/error.h"

namespace paceline::cpu {
namespace {

constexpr std::size_t kSlabBytes = std::size_t{256} << 20;

const MatrixKernels& kernels_for(WeightType type, ElementType stored, const Kernels& kernels) {
  switch (type) {
    case WeightType::f32:
      return kernels.of(ElementType::f32);
    case WeightType::bf16:
      return kernels.of(ElementType::bf16);
    case WeightType::q8:
      return kernels.q8;
    case WeightType::q4:
      return kernels.q4;
    default:
      return kernels.of(stored);
  }
}

/// Row `row` of the tensors, stacked.
std::pair<const TensorView&, std::size_t> locate(std::span<const TensorView> tensors,
                                                 std::size_t row) {
  const TensorView* tensor = tensors.data();
  for (; row >= static_cast<std::size_t>(tensor->shape[0]); ++tensor) row -= tensor->shape[0];
  return {*tensor, row};
}

void widen_row(const Kernels& kernels, const TensorView& tensor, std::size_t row, float* weights) {
  const auto inputs = static_cast<int>(tensor.shape[1]);
  const bool is_float = !is_quantised(tensor.type) && tensor.type != ElementType::fp8;
  const int quick = is_float ? inputs / kLanes * kLanes : 0;
  kernels.widen(tensor.type, tensor.row(row), quick, weights);
  read_floats(tensor, tensor.stored_row(row) * inputs + quick, inputs - quick, weights + quick);
}

}  // namespace

std::shared_ptr<std::byte> WeightArena::take(std::size_t bytes) {
  std::shared_ptr<Pages> slab = slab_.lock();
  if (!slab || used_ + bytes > slab->size()) {
    slab = std::make_shared<Pages>(std::max(bytes, kSlabBytes), Pages::Size::huge);
    slab_ = slab;
    used_ = 0;
  }
  used_ += bytes;
  return {slab, slab->data() + (used_ - bytes)};
}

std::size_t CpuMatrix::bytes(int outputs, int inputs, WeightType type, const Kernels& kernels) {
  return divide_up(outputs, kPanelWidth) *
         kernels_for(type, ElementType::bf16, kernels).panel_bytes(divide_up(inputs, kInputBlock));
}

CpuMatrix::CpuMatrix(std::span<const TensorView> tensors, Fusion fusion, WeightType type,
                     const Kernels& kernels, ThreadPool& threads, WeightArena& arena)
    : gated_(fusion == Fusion::gated),
      paired_(gated_ && type == WeightType::stored && tensors[0].type != tensors[1].type),
      inputs_(static_cast<int>(tensors[0].shape[1])) {
  if (type == WeightType::stored && !can_fuse_as_stored(tensors, fusion)) {
    fail(ErrorKind::bad_model, "tensors of these types cannot be fused as they are stored");
  }
  int outputs = 0;
  for (const TensorView& tensor : tensors.first(gated_ ? 1 : tensors.size())) {
    outputs += static_cast<int>(tensor.shape[0]);
  }
  std::size_t bytes = 0;
  const int parts = paired_ ? 2 : 1;
  for (int first = 0; first < outputs; first += panel_outputs()) {
    for (int part = 0; part < parts; ++part) {
      const ElementType stored = locate(tensors, part * outputs + first).first.type;
      panels_.push_back({&kernels_for(type, stored, kernels), nullptr});
      bytes += panels_.back().kernels->panel_bytes(blocks());
    }
  }
  memory_ = arena.take(bytes);
  std::byte* next = memory_.get();
  for (Panel& panel : panels_)
    panel.weights = std::exchange(next, next + panel.kernels->panel_bytes(blocks()));

  // The columns past the last output keep a scale of 0, or weights of 0.
  const CpuRows buffers(threads.size(), inputs_);
  threads.run(parts * panels(), [&](int index, int thread) {
    const Panel panel = panels_[index];
    for (int column = 0; column < kPanelWidth; ++column) {
      const int output = index / parts * panel_outputs() + column % panel_outputs();
      if (output >= outputs) continue;
      const int part = index % parts + column / panel_outputs();
      const auto [tensor, row] = locate(tensors, part * outputs + output);
      if (panel.kernels->pack == nullptr) {
        repack_column(tensor.type, tensor.row(row), blocks(), panel.weights, column);
      } else {
        widen_row(kernels, tensor, row, buffers.row(thread));
        panel.kernels->pack(buffers.row(thread), blocks(), panel.weights, column);
      }
    }
  });
}

CpuMatrix::CpuMatrix(const CpuMatrix& whole, std::span<const int> panels)
    : gated_(false), inputs_(whole.inputs_), memory_(whole.memory_) {
  static_assert(kOutputRun == kPanelWidth);
  for (const int panel : panels) panels_.push_back(whole.panels_[panel]);
}

void CpuMatrix::unpack(int output, float* weights) const {
  const Panel panel = panels_[output / kPanelWidth];
  panel.kernels->unpack(panel.weights, blocks(), output % kPanelWidth, weights);
}

}  // namespace paceline::cpu
