#include "backend/cpu/convolution.h"

#include <algorithm>
#include <cstring>

#include "backend/cpu/buffers.h"
#include "backend/cpu/state_store.h"

namespace paceline::cpu {

void convolve(const Batch& batch, const Convolution& convolution, const Kernels& kernels,
              ThreadPool& threads) {
  constexpr int kTaskChannels = 256;
  const CpuRows& input = on_cpu(*convolution.input);
  const CpuRows& output = on_cpu(*convolution.output);
  const float* const bias = data_or_null(convolution.bias);
  const int taps = convolution.taps;
  const int pieces = divide_up(output.width(), kTaskChannels);
  const std::size_t stride = CpuStateStore::stride(output.width());

  threads.run(static_cast<int>(batch.sequences().size()) * pieces, [&](int task, int /*thread*/) {
    const Batch::Sequence& sequence = batch.sequences()[task / pieces];
    const int first = task % pieces * kTaskChannels;
    ConvolutionJob job{
        .taps = taps,
        .channels = std::min(kTaskChannels, output.width() - first),
        .weights = on_cpu(*convolution.weights).data() + first,
        .tap_stride = output.width(),
        .bias = bias == nullptr ? nullptr : bias + first,
        .activation = convolution.activated ? Activation::silu : Activation::identity};
    float* const earlier = state_of(batch, sequence, convolution.state) + first;
    for (int tap = 0; sequence.computed == 0 && tap < taps - 1; ++tap) {
      std::fill_n(earlier + tap * stride, job.channels, 0.0F);
    }
    // A row's inputs are its own, its ancestors', and then the newest of the state's.
    const auto find_inputs = [&](int row) {
      for (int tap = taps - 1, stored = taps - 1; tap >= 0; --tap) {
        job.inputs[tap] = row >= 0 ? input.row(row) + first : earlier + --stored * stride;
        if (row >= 0) row = batch.rows()[row].parent;
      }
    };

    const int root = sequence.first_row + sequence.known_rows - 1;
    for (int row = sequence.first_row; row <= root + sequence.draft_rows; ++row) {
      find_inputs(row);
      job.output = output.row(row) + first;
      kernels.convolve(job);
    }
    find_inputs(root);
    for (int tap = 0; tap < taps - 1; ++tap) {
      std::memcpy(earlier + tap * stride, job.inputs[tap + 1], job.channels * sizeof(float));
    }
  });
}

}  // namespace paceline::cpu
