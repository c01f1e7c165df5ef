#pragma once

#include "backend/cpu/generic/vector_math.h"

// What the products with weights of every precision have in common: the norm before them, the walk
// over tiles, and the epilogue. `Matrix` is FloatMatrix or BlockMatrix.

namespace paceline::cpu {

/// Multiplies one tile of prepared rows by one panel.
struct TileProduct {
  const std::byte* tile;
  const std::byte* panel;
  int blocks;
  std::size_t first_ahead;  ///< The offset from `panel` at which to start fetching.
  int tiles;                ///< It fetches a panel's size divided by this.
  float (*sums)[kPanelWidth];
};

template <class F>
inline float inverse_rms(const float* row, int width, float epsilon) {
  F even = F::splat(0);
  F odd = F::splat(0);
  for (int i = 0; i < width; i += kInputBlock) {
    even = fma(F::load(row + i), F::load(row + i), even);
    odd = fma(F::load(row + i + kLanes), F::load(row + i + kLanes), odd);
  }
  return 1 / std::sqrt(sum(even + odd) / static_cast<float>(width) + epsilon);
}

template <class Matrix>
void prepare_tile(const PrepareJob& job) {
  using F = typename Matrix::Floats;
  const int blocks = divide_up(job.width, kInputBlock);
  for (int row = 0; row < job.count; ++row) {
    const float* const input = job.rows + row * job.stride;
    const F scale =
        F::splat(job.norm != nullptr ? inverse_rms<F>(input, job.width, job.norm_epsilon) : 1);
    for (int block = job.first_block; block < job.end_block; ++block) {
      alignas(64) float values[kInputBlock];
      PACELINE_UNROLL
      for (int i = 0; i < kInputBlock; i += kLanes) {
        const int at = block * kInputBlock + i;
        const F x = F::load(input + at);
        (job.norm != nullptr ? x * scale * F::load(job.norm + at) : x).store(values + i);
      }
      Matrix::put_input(values, job.tile, blocks, row, block);
    }
  }
}

template <class F>
inline void finish_row(const float* sums, const ProductJob& job, float* output) {
  F first = F::load(sums);
  F second = F::load(sums + kLanes);
  if (job.bias != nullptr) {
    first = first + F::load(job.bias);
    second = second + F::load(job.bias + job.bias_step);
  }
  if (job.epilogue == Epilogue::silu_gate) return (silu(first) * second).store(output);
  if (job.epilogue == Epilogue::gelu_gate) return (gelu(first) * second).store(output);
  if (job.epilogue == Epilogue::add) {
    first = F::load(output) + first;
    second = F::load(output + kLanes) + second;
  }
  first.store(output);
  second.store(output + kLanes);
}

/// The first tile finds the panel in cache and the others find it there again, while each fetches
/// an equal share of what comes next. So memory is busy all the time, at any number of rows.
template <class Matrix>
void multiply_rows(const ProductJob& job) {
  constexpr std::size_t kLead = 4096;
  const std::size_t tile_bytes = input_tile_bytes(Matrix::kType, job.blocks);
  const int tiles = divide_up(job.rows, kTileRows);
  const std::size_t share = panel_bytes(Matrix::kType, job.blocks) / tiles;

  for (int tile = 0; tile < tiles; ++tile) {
    const int rows = std::min(kTileRows, job.rows - tile * kTileRows);
    float* const output = job.output + tile * job.output_stride * kTileRows;
    for (int row = 0; row < rows; ++row) {
      __builtin_prefetch(output + row * job.output_stride, 1);
      __builtin_prefetch(
          output + row * job.output_stride + kLanes * (job.epilogue < Epilogue::silu_gate), 1);
    }
    alignas(64) float sums[kTileRows][kPanelWidth];
    Matrix::multiply({.tile = job.tiles + tile * tile_bytes,
                      .panel = job.panel,
                      .blocks = job.blocks,
                      .first_ahead = kLead + (tiles - 1 + tile) * share,
                      .tiles = tiles,
                      .sums = sums},
                     rows);
    for (int row = 0; row < rows; ++row) {
      finish_row<typename Matrix::Floats>(sums[row], job, output + row * job.output_stride);
    }
  }
}

template <class F>
void widen(ElementType type, const std::byte* elements, int count, float* output) {
  for (int i = 0; i < count; i += kLanes) {
    const std::byte* const from = elements + i * element_bytes(type);
    if (type == ElementType::bf16) {
      load_bf16<F>(from).store(output + i);
    } else {
      (type == ElementType::f16 ? F::load_f16(from) : F::load(from)).store(output + i);
    }
  }
}

}  // namespace paceline::cpu
