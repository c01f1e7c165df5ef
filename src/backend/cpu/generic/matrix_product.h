#pragma once

#include "backend/cpu/generic/lookahead.h"
#include "backend/cpu/generic/vector_math.h"

// What the products with weights of every precision have in common: the norm before them, the walk
// over tiles, and the epilogue. `Matrix` is FloatMatrix, SpanMatrix or BlockMatrix.

namespace paceline::cpu {

/// Multiplies one tile of prepared rows by one panel, into sums that start at 0.
struct TileProduct {
  const std::byte* tile;
  const std::byte* panel;
  int blocks;
  Lookahead* lookahead;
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

template <class Inputs>
void prepare_tile(const PrepareJob& job) {
  using F = typename Inputs::Floats;
  constexpr int kBlocks = Inputs::kInputBlocks;
  for (int row = 0; row < job.count; ++row) {
    const float* const input = job.rows + row * job.stride;
    const F scale =
        F::splat(job.norm != nullptr ? inverse_rms<F>(input, job.width, job.norm_epsilon) : 1);
    for (int block = job.first_block; block < job.end_block; block += kBlocks) {
      const int first = block * kInputBlock;
      const int count = std::min(kBlocks, job.end_block - block) * kInputBlock;
      alignas(64) float normed[kBlocks * kInputBlock];
      for (int i = 0; job.norm != nullptr && i < count; i += kLanes) {
        (F::load(input + first + i) * scale * F::load(job.norm + first + i)).store(normed + i);
      }
      Inputs::put_input(job.norm != nullptr ? normed : input + first, job, row, block);
    }
  }
}

template <class F>
[[gnu::always_inline]] inline F gated(Epilogue epilogue, F gate, F up) {
  if (epilogue == Epilogue::silu_gate) return silu(gate) * up;
  if (epilogue == Epilogue::gelu_gate) return gelu(gate) * up;
  if (epilogue == Epilogue::exact_gelu_gate) return exact_gelu(gate) * up;
  if (epilogue == Epilogue::identity_gate) return gate * up;
  gate = min(F::splat(7), gate);
  return gate * sigmoid(gate * F::splat(1.702F)) * (clamp(up, -7, 7) + F::splat(1));
}

template <class F>
void finish_row(const ProductJob& job, int row, const float* sums) {
  float* const output = job.output + row * job.output_stride;
  F first = F::load(sums);
  F second = F::load(sums + kLanes);
  if (job.bias != nullptr) {
    const float* const bias = job.bias + row * job.bias_stride;
    first = first + F::load(bias);
    second = second + F::load(bias + job.bias_step);
  }
  if (job.gates_in_output) {
    first = gated(job.epilogue, F::load(output), first);
    second = gated(job.epilogue, F::load(output + kLanes), second);
  } else if (job.epilogue >= Epilogue::silu_gate) {
    return gated(job.epilogue, first, second).store(output);
  } else if (job.epilogue == Epilogue::add) {
    first = F::load(output) + first;
    second = F::load(output + kLanes) + second;
  } else if (job.epilogue == Epilogue::exact_gelu) {
    first = exact_gelu(first);
    second = exact_gelu(second);
  } else if (job.epilogue == Epilogue::squared_relu) {
    first = max(F::splat(0), first) * first;
    second = max(F::splat(0), second) * second;
  }
  first.store(output);
  second.store(output + kLanes);
}

/// A tile always has room for 8 rows, so a count without a kernel borrows some.
template <class Matrix>
constexpr int rows_run(int rows) {
  return rows % kTileRows == 1 ? rows : round_up(rows, Matrix::kRowStep);
}

/// Clears the sums of `count` rows, and starts to fetch where they will go.
template <class F>
inline void start_rows(const ProductJob& job, int first, int count, float (*sums)[kPanelWidth]) {
  for (int row = 0; row < count; ++row) {
    F::splat(0).store(sums[row]);
    F::splat(0).store(sums[row] + kLanes);
    const std::size_t output = sizeof(float) * (first + row) * job.output_stride;
    prefetch(job.output, output);
    if (job.epilogue < Epilogue::silu_gate) prefetch(job.output, output + sizeof(F));
  }
}

template <class Matrix>
void multiply_rows(const ProductJob& job) {
  using F = typename Matrix::Floats;
  const std::size_t tile_bytes = Matrix::tile_bytes(job.blocks);
  Lookahead lookahead(job.panel, Matrix::panel_bytes(job.blocks),
                      rows_run<Matrix>(job.rows) * kPanelVectors);

  for (int first = 0; first < job.rows; first += kTileRows) {
    const int rows = std::min(kTileRows, job.rows - first);
    alignas(64) float sums[kTileRows][kPanelWidth];
    start_rows<F>(job, first, rows_run<Matrix>(rows), sums);
    Matrix::multiply({.tile = job.tiles + first / kTileRows * tile_bytes,
                      .panel = job.panel,
                      .blocks = job.blocks,
                      .lookahead = &lookahead,
                      .sums = sums},
                     rows_run<Matrix>(rows));
    for (int row = 0; row < rows; ++row) finish_row<F>(job, first + row, sums[row]);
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
