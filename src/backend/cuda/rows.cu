// Kernels that give each row a thread block.

#include <algorithm>

#include "backend/cuda/kernels.h"
#include "backend/cuda/values.cuh"

namespace paceline::cuda {
namespace {

constexpr int kRowThreads = 256;
constexpr int kChunkFloats = RowsView::kRowAlignment;

struct alignas(16) Chunk {
  float values[kChunkFloats];
};

/// Zeros stand in past the width.
__device__ Chunk read_chunk(const float* row, int first, int width) {
  Chunk chunk = first < width ? as<Chunk>(row + first) : Chunk{};
#pragma unroll
  for (int i = 0; i < kChunkFloats; ++i) {
    if (first + i >= width) chunk.values[i] = 0;
  }
  return chunk;
}

__global__ void stage_kernel(const Staging staging) {
  let_next_kernel_start();
  const int width = staging.input.width;
  const int first = threadIdx.x * kChunkFloats;
  const int step = blockDim.x * kChunkFloats;
  // Most rows are one chunk for each thread, which then loads nothing twice and nothing late.
  const Chunk first_norm = staging.norm ? read_chunk(staging.norm, first, width) : Chunk{};
  wait_for_inputs();
  const float* row = staging.input.row(blockIdx.x);
  const Chunk first_chunk = read_chunk(row, first, width);

  float scale = 1;
  if (staging.norm) {
    float squares = 0;
    for (int k = first; k < width; k += step) {
      const Chunk chunk = k == first ? first_chunk : read_chunk(row, k, width);
      for (const float x : chunk.values) squares = fmaf(x, x, squares);
    }
    scale = 1 / sqrtf(block_sum(squares) / width + staging.epsilon);
  }

  for (int k = first; k < round_up(width, kSliceInputs); k += step) {
    Chunk chunk = k == first ? first_chunk : read_chunk(row, k, width);
    float* x = chunk.values;
    if (staging.norm) {
      const Chunk norm = k == first ? first_norm : read_chunk(staging.norm, k, width);
      for (int i = 0; i < kChunkFloats; ++i) x[i] = x[i] * scale * norm.values[i];
    }
    if (staging.operand.data) {
      as<uint4>(staging.operand.at(blockIdx.x, k)) = {bf16_pair(x[0], x[1]), bf16_pair(x[2], x[3]),
                                                      bf16_pair(x[4], x[5]), bf16_pair(x[6], x[7])};
    } else if (k < width) {
      Chunk& to = as<Chunk>(staging.floats.row(blockIdx.x) + k);
      const Chunk before = staging.accumulate ? to : Chunk{};
      for (int i = 0; i < kChunkFloats; ++i) x[i] = before.values[i] + x[i] * staging.factor;
      to = chunk;
    }
  }
}

__global__ void rotations_kernel(const BatchView batch, const float* frequencies,
                                 const RowsView output) {
  let_next_kernel_start();
  wait_for_inputs();
  const auto position = static_cast<float>(batch.rows[blockIdx.x].position);
  const int pairs = output.width / 2;
  float* row = output.row(blockIdx.x);
  for (int i = threadIdx.x; i < pairs; i += blockDim.x) {
    sincosf(position * frequencies[i], &row[pairs + i], &row[i]);
  }
}

__global__ void gather_kernel(const BatchView batch, const RowsView input, const RowsView output) {
  let_next_kernel_start();
  const float* from = input.row(batch.logit_rows[blockIdx.x]);
  wait_for_inputs();
  for (int k = threadIdx.x * kChunkFloats; k < input.width; k += kRowThreads * kChunkFloats) {
    as<Chunk>(output.row(blockIdx.x) + k) = as<Chunk>(from + k);
  }
}

}  // namespace

void stage(cudaStream_t stream, const Staging& staging) {
  const int chunks = divide_up(staging.input.width, kChunkFloats);
  const int threads = std::min(round_up(chunks, kWarpLanes), 512);
  launch<stage_kernel>(stream, {dim3(staging.rows), threads}, staging);
}

void rotations(cudaStream_t stream, const BatchView& batch, const float* frequencies,
               RowsView output) {
  launch<rotations_kernel>(stream, {dim3(batch.shape.rows), 2 * kWarpLanes}, batch, frequencies,
                           output);
}

void gather_logit_rows(cudaStream_t stream, const BatchView& batch, RowsView input,
                       RowsView output) {
  launch<gather_kernel>(stream, {dim3(batch.shape.logit_rows), kRowThreads}, batch, input, output);
}

}  // namespace paceline::cuda
