#pragma once

#include "backend/cpu/generic/vector_math.h"

namespace paceline::cpu {

/// Rounds the inputs of GGUF's formats, a block at a time.
template <class F, int kRows = kTileRows>
struct ByteInputs {
  using Block = InputBlockOf<kRows>;
  using Floats = F;
  using I = typename F::Int;

  static constexpr int kInputBlocks = 1;

  static std::size_t tile_bytes(int blocks) { return blocks * sizeof(Block); }

  static void put_input(const float* values, const PrepareJob& job, int row, int block) {
    Block& input = reinterpret_cast<Block*>(job.tile)[block];
    const float greatest = greatest_magnitude<F>(values, kInputBlock);
    const F factor = quantising_factor<F>(greatest, kByteLimit);
    const I first = quantise(F::load(values), factor);
    const I second = quantise(F::load(values + kLanes), factor);
    first.store_low_bytes(input.values[row]);
    second.store_low_bytes(input.values[row] + kLanes);

    // One reduction makes both sums, in the two halves of a word.
    const std::uint32_t sums =
        sum((((first + second) << 16) + first) + I::splat(-std::bit_cast<std::int32_t>(kRounder)));
    const auto first_sum = static_cast<std::int16_t>(sums);
    const auto whole_sum = static_cast<std::int16_t>((sums - first_sum) >> 16);
    input.scales[row] = greatest * (1 / kByteLimit);
    input.offsets[row] = -InputBlock::kBias * whole_sum;
    input.first_half_offsets[row] = -InputBlock::kBias * first_sum;
    input.totals[0][row] = input.scales[row] * static_cast<float>(whole_sum);
    input.totals[1][row] = input.scales[row] * static_cast<float>(first_sum);
    input.totals[2][row] = input.scales[row] * static_cast<float>(whole_sum - first_sum);
  }
};

}  // namespace paceline::cpu
