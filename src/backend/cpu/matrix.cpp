#include "backend/cpu/matrix.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/block_panel.h"
#include "backend/cpu/buffers.h"
#include "backend/fusion.h"
#include "base/error.h"

namespace paceline::cpu {
namespace {

constexpr std::size_t kSlabBytes = std::size_t{256} << 20;

ElementType packed_type(WeightType type, ElementType stored) {
  switch (type) {
    case WeightType::f32:
      return ElementType::f32;
    case WeightType::bf16:
      return ElementType::bf16;
    case WeightType::q8:
      return kQ8Type;
    case WeightType::q4:
      return kQ4Type;
    default:
      return stored;
  }
}

/// Row `row` of the tensors, stacked.
std::pair<const TensorView&, std::size_t> locate(std::span<const TensorView> tensors,
                                                 std::size_t row) {
  const TensorView* tensor = tensors.data();
  for (; row >= static_cast<std::size_t>(tensor->shape[0]); ++tensor) row -= tensor->shape[0];
  return {*tensor, row};
}

/// Fills a column with a row whose values it keeps exactly.
void repack_column(const std::byte* row, int inputs, CpuMatrix::Panel panel, int column) {
  const PanelColumn packed(panel.type, panel.weights, inputs / kInputBlock, column);
  const int unit = format_of(panel.type).unit_elements;
  CodedBlock blocks[CodedBlock::kGroup];
  for (int first = 0; first < inputs; first += unit) {
    decode_blocks(panel.type, row + stored_bytes(panel.type, first), unit, blocks);
    for (int i = 0; i < unit / kInputBlock; ++i) packed.put(first / kInputBlock + i, blocks[i]);
  }
}

void widen_row(const Kernels& kernels, ElementType type, const std::byte* row, int inputs,
               float* weights) {
  const int quick = is_quantised(type) ? 0 : inputs / kLanes * kLanes;
  kernels.widen(type, row, quick, weights);
  read_floats(type, row + stored_bytes(type, quick), inputs - quick, weights + quick);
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

std::size_t CpuMatrix::bytes(int outputs, int inputs, WeightType type) {
  return divide_up(outputs, kPanelWidth) *
         panel_bytes(packed_type(type, ElementType::bf16), divide_up(inputs, kInputBlock));
}

CpuMatrix::CpuMatrix(std::span<const TensorView> tensors, Fusion fusion, WeightType type,
                     const Kernels& kernels, ThreadPool& threads, WeightArena& arena)
    : gated_(fusion == Fusion::gated), inputs_(static_cast<int>(tensors[0].shape[1])) {
  if (type == WeightType::stored && !can_fuse_as_stored(tensors, fusion)) {
    fail(ErrorKind::bad_model, "tensors of these types cannot be fused as they are stored");
  }
  int outputs = 0;
  for (const TensorView& tensor : tensors.first(gated_ ? 1 : tensors.size())) {
    outputs += static_cast<int>(tensor.shape[0]);
  }
  std::size_t bytes = 0;
  for (int first = 0; first < outputs; first += panel_outputs()) {
    panels_.push_back({packed_type(type, locate(tensors, first).first.type), nullptr});
    bytes += panel_bytes(panels_.back().type, blocks());
  }
  memory_ = arena.take(bytes);
  std::byte* next = memory_.get();
  for (Panel& panel : panels_)
    panel.weights = std::exchange(next, next + panel_bytes(panel.type, blocks()));

  // The columns past the last output keep a scale of 0, or weights of 0.
  const CpuRows buffers(threads.size(), inputs_);
  threads.run(panels(), [&](int index, int thread) {
    const Panel panel = panels_[index];
    for (int column = 0; column < kPanelWidth; ++column) {
      const int output = index * panel_outputs() + column % panel_outputs();
      if (output >= outputs) continue;
      const auto [tensor, row] = locate(tensors, column / panel_outputs() * outputs + output);
      if (is_quantised(tensor.type) && tensor.type == panel.type) {
        repack_column(tensor.row(row), inputs_, panel, column);
      } else {
        widen_row(kernels, tensor.type, tensor.row(row), inputs_, buffers.row(thread));
        kernels.of(panel.type).pack(buffers.row(thread), blocks(), panel.weights, column);
      }
    }
  });
}

void CpuMatrix::unpack(int output, float* weights) const {
  const auto [type, packed] = panels_[output / kPanelWidth];
  const int column = output % kPanelWidth;
  if (is_quantised(type)) {
    const PanelColumn source(type, packed, blocks(), column);
    for (int b = 0; b < blocks(); ++b) source.get(b).to_floats(type, weights + b * kInputBlock);
    return;
  }
  const int pack = type == ElementType::bf16 ? 2 : 1;
  for (int i = 0; i < inputs_; ++i) {
    read_floats(type, packed + stored_bytes(type, panel_index(i, column, pack)), 1, weights + i);
  }
}

}  // namespace paceline::cpu
