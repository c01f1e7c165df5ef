#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "backend/cuda/launch.cuh"

// Conversions, and reductions whose order is fixed.

namespace paceline::cuda {

/// The value of type T that lies at an address.
template <class T>
__device__ T& as(void* address) {
  return *static_cast<T*>(address);
}

template <class T>
__device__ const T& as(const void* address) {
  return *static_cast<const T*>(address);
}

__device__ inline std::uint32_t bf16_pair(float low, float high) {
  const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
  return as<std::uint32_t>(&pair);
}

__device__ inline std::uint32_t f16_pair(float low, float high) {
  const __half2 pair = __floats2half2_rn(low, high);
  return as<std::uint32_t>(&pair);
}

/// Over each group of kLanes neighbouring lanes. All of a group get the same bits.
template <int kLanes = kWarpLanes, class T>
__device__ T lanes_sum(T value) {
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

template <int kLanes = kWarpLanes, class T>
__device__ T lanes_max(T value) {
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value = max(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

/// Applies one of the two above to a whole block. Absent warps count as zero.
template <class T, class Reduce>
__device__ T block_reduce(T value, Reduce reduce) {
  __shared__ T of_warp[kWarpLanes];
  const unsigned lane = threadIdx.x % kWarpLanes;
  value = reduce(value);
  if (lane == 0) of_warp[threadIdx.x / kWarpLanes] = value;
  __syncthreads();
  value = reduce(lane < blockDim.x / kWarpLanes ? of_warp[lane] : T{});
  __syncthreads();
  return value;
}

template <class T>
__device__ T block_sum(T value) {
  return block_reduce(value, [](T x) { return lanes_sum(x); });
}

}  // namespace paceline::cuda
