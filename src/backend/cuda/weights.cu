// Single weights into and out of the packed layout.

#include "backend/cuda/kernels.h"
#include "backend/cuda/values.cuh"

namespace paceline::cuda {
namespace {

constexpr int kWeightThreads = 256;

__device__ float source_element(const Packing& packing, std::size_t index) {
  if (packing.type == ElementType::f32) return as<float>(packing.source + index * 4);
  if (packing.type == ElementType::f16) return as<__half>(packing.source + index * 2);
  return as<__nv_bfloat16>(packing.source + index * 2);
}

/// A warp's lanes are one quantisation block.
__global__ void pack_kernel(const Packing packing, const MatrixView matrix) {
  static_assert(kQuantBlock == kWarpLanes);
  wait_for_inputs();
  const int output = packing.first_output + blockIdx.x * packing.output_step;
  const std::size_t first = std::size_t{blockIdx.x} * matrix.inputs;
  for (int k = threadIdx.x; k < round_up(matrix.inputs, kQuantBlock); k += kWeightThreads) {
    const bool present = k < matrix.inputs;
    const float value = present ? source_element(packing, first + k) : 0;
    std::byte* to = matrix.weight(output, k);
    if (matrix.type == WeightType::f32) {
      if (present) as<float>(to) = value;
    } else if (matrix.type == WeightType::bf16) {
      as<__nv_bfloat16>(to) = value;
    } else {
      // Compared as integers, NaN is the largest, and so spoils its block as it should.
      const float largest = __int_as_float(lanes_max(__float_as_int(value) & 0x7fffffff));
      const __nv_bfloat16 scale = __float2bfloat16_ru(largest / 127);
      as<std::int8_t>(to) = largest > 0 ? __float2int_rn(value / float{scale}) : 0;
      if (k % kQuantBlock == 0) as<__nv_bfloat16>(matrix.scale(output, k)) = scale;
    }
  }
}

__device__ float unpack(const MatrixView& matrix, int output, int input) {
  const std::byte* weight = matrix.weight(output, input);
  if (matrix.type == WeightType::f32) return as<float>(weight);
  if (matrix.type == WeightType::bf16) return as<__nv_bfloat16>(weight);
  return as<std::int8_t>(weight) * float{as<__nv_bfloat16>(matrix.scale(output, input))};
}

__global__ void embed_kernel(const BatchView batch, const MatrixView table, const RowsView output) {
  let_next_kernel_start();
  wait_for_inputs();
  TokenId token = batch.rows[blockIdx.x].token;
  if (token < 0) token = (*batch.picks)[pick_of_token(token)].token;
  const int k = blockIdx.y * kWeightThreads + threadIdx.x;
  if (k >= table.inputs) return;
  // An id from a model with a larger vocabulary spoils its own row only.
  output.row(blockIdx.x)[k] = token < table.outputs ? unpack(table, token, k) : NAN;
}

}  // namespace

void pack(cudaStream_t stream, const Packing& packing, const MatrixView& matrix) {
  launch<pack_kernel>(stream, {dim3(packing.rows), kWeightThreads}, packing, matrix);
}

void embed(cudaStream_t stream, const BatchView& batch, const MatrixView& table, RowsView output) {
  const dim3 blocks(batch.shape.rows, divide_up(table.inputs, kWeightThreads));
  launch<embed_kernel>(stream, {blocks, kWeightThreads}, batch, table, output);
}

}  // namespace paceline::cuda
