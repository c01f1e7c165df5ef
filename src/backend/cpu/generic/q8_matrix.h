#pragma once

#include "backend/cpu/generic/matrix_product.h"
#include "backend/cpu/generic/panel_product.h"

namespace paceline::cpu {

/// Weights and inputs as bytes from -127 to 127, with a scale for each block of 32. A block's sum
/// is an exact integer, and blocks are added as floats from first to last.
template <class F>
struct Q8Matrix {
  using Floats = F;
  using I = typename F::Int;
  using Job = TileProduct;
  static constexpr WeightType kType = WeightType::q8;
  static constexpr float kLimit = 127;

  static void pack(const float* weights, int blocks, std::byte* panel, int column) {
    auto* block = reinterpret_cast<WeightBlock*>(panel);
    for (int b = 0; b < blocks; ++b, ++block, weights += kInputBlock) {
      // The values are chosen for the scale as it is stored, which may have been rounded down.
      block->scales[column] = float_to_f16(greatest_magnitude<F>(weights, kInputBlock) / kLimit);
      const float greatest = f16_to_float(block->scales[column]) * kLimit;
      const F factor = quantising_factor<F>(greatest, kLimit);

      std::uint8_t bytes[kInputBlock];
      for (int i = 0; i < kInputBlock; i += kLanes) {
        const F x = min(F::splat(greatest), max(F::splat(-greatest), F::load(weights + i)));
        (quantise(x, factor) + I::splat(WeightBlock::kBias)).store_low_bytes(bytes + i);
      }
      PACELINE_UNROLL
      for (int step = 0; step < WeightBlock::kSteps; ++step) {
        std::memcpy(block->values[step][column], bytes + 4 * step, 4);
      }
    }
  }

  static void put_input(const float* values, std::byte* tile, int /*blocks*/, int row, int block) {
    InputBlock& input = reinterpret_cast<InputBlock*>(tile)[block];
    const float greatest = greatest_magnitude<F>(values, kInputBlock);
    const F factor = quantising_factor<F>(greatest, kLimit);
    const I first = quantise(F::load(values), factor);
    const I second = quantise(F::load(values + kLanes), factor);
    first.store_low_bytes(input.values[row]);
    second.store_low_bytes(input.values[row] + kLanes);
    input.scales[row] = greatest * (1 / kLimit);
    input.offsets[row] = -WeightBlock::kBias * static_cast<std::int16_t>(sum(first + second));
  }

  static void multiply(const TileProduct& job, int rows) {
    in_register_pieces<F, Q8Matrix>(job, rows);
  }

  template <int kRows, int kVectors>
  static void run(const TileProduct& job, int row, int vector) {
    constexpr std::size_t kLines = sizeof(WeightBlock) / 64;
    const auto* weights = reinterpret_cast<const WeightBlock*>(job.panel);
    const auto* inputs = reinterpret_cast<const InputBlock*>(job.tile);
    const int column = vector * kLanes;
    // The integer sums take up the registers, so these stay in the first-level cache.
    float(*const totals)[kPanelWidth] = job.sums + row;
    for (int r = 0; r < kRows; ++r) std::fill_n(totals[r] + column, kVectors * kLanes, 0.0F);

    const std::byte* const panel = job.panel;
    std::size_t ahead = job.first_ahead;
    const std::size_t ahead_step = sizeof(WeightBlock) / job.tiles;
    const std::size_t line_step = ahead_step / kLines;

    for (const WeightBlock* const end = weights + job.blocks; weights != end; ++weights, ++inputs) {
      I sums[kRows][kVectors];
      PACELINE_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        sums[i / kVectors][i % kVectors] = F::Quad::start(inputs->offsets[row + i / kVectors]);
      }

      PACELINE_UNROLL
      for (int step = 0; step < WeightBlock::kSteps; ++step) {
        prefetch(panel, ahead + 2 * step * line_step);
        prefetch(panel, ahead + (2 * step + 1) * line_step);
        typename F::Quad quads[kVectors];
        PACELINE_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          quads[v] = F::Quad::load(weights->values[step][column + v * kLanes]);
        }
        PACELINE_UNROLL
        for (int i = 0; i < kRows * kVectors; ++i) {
          const int r = i / kVectors;
          const int v = i % kVectors;
          sums[r][v] = dot_quads(sums[r][v], quads[v], inputs->values[row + r] + 4 * step);
        }
      }
      prefetch(panel, ahead + (kLines - 1) * line_step);
      ahead += ahead_step;

      PACELINE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const F weight_scales = F::load_f16(weights->scales + column + v * kLanes);
        PACELINE_UNROLL
        for (int r = 0; r < kRows; ++r) {
          float* const total = totals[r] + column + v * kLanes;
          const F scales = weight_scales * F::splat(inputs->scales[row + r]);
          fma(to_floats(sums[r][v]), scales, F::load(total)).store(total);
        }
      }
    }
  }
};

}  // namespace paceline::cpu
