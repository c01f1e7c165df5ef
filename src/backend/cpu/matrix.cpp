#include "backend/cpu/matrix.h"

#include <algorithm>

#include "backend/cpu/buffers.h"
#include "base/half.h"

namespace paceline::cpu {
namespace {

constexpr std::size_t kSlabBytes = std::size_t{256} << 20;

/// Reads row `row` of the tensors, stacked.
void read_weights(const Kernels& kernels, std::span<const TensorView> tensors, std::size_t row,
                  float* weights) {
  const TensorView* tensor = tensors.data();
  for (; row >= static_cast<std::size_t>(tensor->shape[0]); ++tensor) row -= tensor->shape[0];
  const auto inputs = static_cast<int>(tensor->shape[1]);
  const int whole = inputs / kLanes * kLanes;
  kernels.widen(tensor->type, tensor->data + row * inputs * element_bytes(tensor->type), whole,
                weights);
  read_floats(*tensor, row * inputs + whole, inputs - whole, weights + whole);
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

CpuMatrix::CpuMatrix(std::span<const TensorView> tensors, Fusion fusion, WeightType type,
                     const Kernels& kernels, ThreadPool& threads, WeightArena& arena)
    : type_(type), gated_(fusion == Fusion::gated), inputs_(static_cast<int>(tensors[0].shape[1])) {
  for (const TensorView& tensor : tensors.first(gated_ ? 1 : tensors.size())) {
    outputs_ += static_cast<int>(tensor.shape[0]);
  }
  memory_ = arena.take(panels() * panel_bytes(type, blocks()));

  // The columns past the last output keep a scale of 0, or weights of 0.
  const CpuRows buffers(threads.size(), inputs_);
  threads.run(panels(), [&](int index, int thread) {
    for (int column = 0; column < kPanelWidth; ++column) {
      const int output = index * panel_outputs() + column % panel_outputs();
      if (output >= outputs_) continue;
      const int row = column / panel_outputs() * outputs_ + output;
      read_weights(kernels, tensors, row, buffers.row(thread));
      kernels.of(type).pack(buffers.row(thread), blocks(), panel(index), column);
    }
  });
}

void CpuMatrix::unpack(int output, float* weights) const {
  const std::byte* const packed = panel(output / kPanelWidth);
  const int column = output % kPanelWidth;
  for (int i = 0; i < inputs_; ++i) {
    if (type_ == WeightType::q8) {
      const WeightBlock& block = reinterpret_cast<const WeightBlock*>(packed)[i / kInputBlock];
      const int value = block.values[i % kInputBlock / 4][column][i % 4] - WeightBlock::kBias;
      weights[i] = static_cast<float>(value) * f16_to_float(block.scales[column]);
    } else if (type_ == WeightType::bf16) {
      weights[i] =
          bf16_to_float(reinterpret_cast<const std::uint16_t*>(packed)[panel_index(i, column, 2)]);
    } else {
      weights[i] = reinterpret_cast<const float*>(packed)[panel_index(i, column, 1)];
    }
  }
}

}  // namespace paceline::cpu
