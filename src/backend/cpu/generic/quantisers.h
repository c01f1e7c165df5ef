#pragma once

#include "backend/cpu/generic/vector_math.h"

// From floats to blocks: inputs before every quantised product, and weights once, at load.

namespace paceline::cpu {

inline constexpr float kByteLimit = 127;

template <class F>
struct ByteInputs {
  using Floats = F;
  using I = typename F::Int;

  static void put_input(const float* values, std::byte* tile, int /*blocks*/, int row, int block) {
    InputBlock& input = reinterpret_cast<InputBlock*>(tile)[block];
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
    input.totals[row] = input.scales[row] * static_cast<float>(whole_sum);
  }
};

template <class F>
inline F clamp(F x, float low, float high) {
  return min(F::splat(high), max(F::splat(low), x));
}

template <class F>
void pack_q8(const float* weights, int blocks, std::byte* panel, int column) {
  const PanelColumn packed(kQ8Type, panel, blocks, column);
  CodedBlock block;
  for (int index = 0; index < blocks; ++index, weights += kInputBlock) {
    // The codes are chosen for the scale as it is stored, which may have been rounded down.
    block.scale = float_to_f16(greatest_magnitude<F>(weights, kInputBlock) / kByteLimit);
    const float greatest = f16_to_float(block.scale) * kByteLimit;
    const F factor = quantising_factor<F>(greatest, kByteLimit);
    for (int i = 0; i < kInputBlock; i += kLanes) {
      const F x = clamp(F::load(weights + i), -greatest, greatest);
      (quantise(x, factor) + F::Int::splat(InputBlock::kBias)).store_low_bytes(block.codes + i);
    }
    packed.put(index, block);
  }
}

/// Sixteen evenly spaced values.
struct Grid {
  float step;
  float lowest;
};

/// The nearest codes, as floats plus kRounder.
template <class F>
inline F nearest_codes(F x, Grid grid) {
  const F inverse = quantising_factor<F>(grid.step, 1);
  return clamp((x - F::splat(grid.lowest)) * inverse, 0, 15) + F::splat(kRounder);
}

/// Tries grids that span a little more or less than the block, refits each to the codes that it
/// gives by least squares, and keeps the one with the least error.
template <class F>
Grid search_grid(const float* weights) {
  const F x[2] = {F::load(weights), F::load(weights + kLanes)};
  const float high = largest(max(x[0], x[1]));
  const float low = -largest(F::splat(0) - min(x[0], x[1]));
  const float sum_x = sum(x[0] + x[1]);
  // For a block of equal weights. A NaN among them ends up here too.
  Grid best = {0, sum_x / kInputBlock};
  float best_explained = 0;

  for (const float steps : {14.6F, 15.0F, 15.3F, 15.6F, 15.9F, 16.3F}) {
    const float step = (high - low) / steps;
    const Grid tried = {step, (high + low) / 2 - 7.5F * step};
    const F q[2] = {nearest_codes(x[0], tried) - F::splat(kRounder),
                    nearest_codes(x[1], tried) - F::splat(kRounder)};
    const float sum_q = sum(q[0] + q[1]);
    const float variance = kInputBlock * sum(fma(q[0], q[0], q[1] * q[1])) - sum_q * sum_q;
    const float covariance = kInputBlock * sum(fma(x[0], q[0], x[1] * q[1])) - sum_q * sum_x;
    const float slope = covariance / std::max(variance, 1.0F);
    if (slope * covariance > best_explained && variance > 0) {
      best_explained = slope * covariance;
      best = {slope, (sum_x - slope * sum_q) / kInputBlock};
    }
  }
  return best;
}

template <class F>
void pack_q4(const float* weights, int blocks, std::byte* panel, int column) {
  const PanelColumn packed(kQ4Type, panel, blocks, column);
  for (int first = 0; first < blocks; first += CodedBlock::kGroup) {
    const int count = std::min(CodedBlock::kGroup, blocks - first);
    alignas(64) float steps[kLanes] = {};
    alignas(64) float lowest[kLanes] = {};
    for (int b = 0; b < count; ++b) {
      const Grid grid = search_grid<F>(weights + (first + b) * kInputBlock);
      steps[b] = grid.step;
      lowest[b] = grid.lowest;
    }

    // The grids are rounded to multiples of the group's scale and minimum, and then the weights to
    // the grids as they are stored.
    std::uint16_t units[2];
    std::int8_t multiples[2][kLanes];
    for (const int i : {0, 1}) {
      const float* const values = i == 0 ? steps : lowest;
      units[i] = float_to_f16(greatest_magnitude<F>(values, kLanes) / kByteLimit);
      const float greatest = f16_to_float(units[i]) * kByteLimit;
      quantise(clamp(F::load(values), -greatest, greatest),
               quantising_factor<F>(greatest, kByteLimit))
          .store_low_bytes(multiples[i]);
    }
    for (int b = 0; b < count; ++b) {
      CodedBlock block = {
          {}, units[0], units[1], {multiples[0][b], multiples[0][b]}, multiples[1][b]};
      const Grid grid = {f16_to_float(units[0]) * multiples[0][b],
                         f16_to_float(units[1]) * multiples[1][b]};
      for (int i = 0; i < kInputBlock; i += kLanes) {
        const F x = F::load(weights + (first + b) * kInputBlock + i);
        (as_bits(nearest_codes(x, grid)) & F::Int::splat(15)).store_low_bytes(block.codes + i);
      }
      packed.put(first + b, block);
    }
  }
}

}  // namespace paceline::cpu
