// Matrix products. The weights are the tensor cores' left factor and the rows their right, so a
// row is a column of the result and never meets another. No sum is split: a warp takes a stripe of
// outputs through all of the inputs, whatever the number of rows.

#include "backend/cuda/hopper.cuh"
#include "backend/cuda/kernels.h"
#include "backend/cuda/values.cuh"

namespace paceline::cuda {
namespace {

constexpr int kSliceSteps = kSliceInputs / 16;

/// A place in the ring of stages that one thread fills and the multiplying warps drain.
struct Ring {
  std::byte* memory;
  Barrier* filled;
  Barrier* drained;
  int stages;
  int stage_bytes;
  int stage = 0;
  int lap = 0;

  __device__ std::byte* data() const { return memory + stage * stage_bytes; }
  __device__ void advance() {
    if (++stage == stages) {
      stage = 0;
      lap ^= 1;
    }
  }
};

struct Tile {
  int first_row;
  int first_stripe;
};

/// Neighbouring tiles share their weights, which then come from memory once.
__device__ Tile tile_at(int index, const Product& product, const Tiling& tiling) {
  const int row_tiles = divide_up(product.rows, tiling.rows);
  return {index % row_tiles * tiling.rows, index / row_tiles * tiling.stripes};
}

/// Copies a tile into the ring. A stage holds some slices of the rows, then of each stripe.
class TileLoader {
 public:
  __device__ TileLoader(const MatrixView& weights, OperandView input, const Tiling& tiling,
                        Tile tile)
      : weights_(weights),
        input_(input),
        tiling_(tiling),
        tile_(tile),
        stripes_(min(tiling.stripes, weights.stripes() - tile.first_stripe)),
        row_bytes_(min(tiling.rows, input.lines - tile.first_row) * kLineBytes) {}

  __device__ void load_weights(const Ring& ring, int slice) const {
    const int bytes = count(slice) * slice_bytes(weights_.type);
    Barrier& filled = ring.filled[ring.stage];
    filled.arrive_expecting(stripes_ * bytes + count(slice) * row_bytes_);
    std::byte* to = ring.data() + tiling_.input_bytes();
    const std::byte* from = weights_.data + weights_.offset(tile_.first_stripe, slice);
    for (int stripe = 0; stripe < stripes_; ++stripe) {
      bulk_copy(to, from, bytes, filled, tiling_.read_once ? Eviction::first : Eviction::normal);
      to += tiling_.slices * slice_bytes(weights_.type);
      from += weights_.offset(1, 0);
    }
  }

  __device__ void load_rows(const Ring& ring, int slice) const {
    const std::byte* from = input_.data + input_.offset(slice) + tile_.first_row * kLineBytes;
    Barrier& filled = ring.filled[ring.stage];
    if (input_.lines == tiling_.rows) {
      bulk_copy(ring.data(), from, count(slice) * row_bytes_, filled);
      return;
    }
    for (int i = 0; i < count(slice); ++i) {
      bulk_copy(ring.data() + i * tiling_.rows * kLineBytes, from + input_.offset(i), row_bytes_,
                filled);
    }
  }

 private:
  __device__ int count(int slice) const { return min(tiling_.slices, weights_.slices() - slice); }

  const MatrixView& weights_;
  OperandView input_;
  const Tiling& tiling_;
  Tile tile_;
  int stripes_;
  int row_bytes_;
};

__device__ void load_tiles(const Product& product, OperandView input, const Tiling& tiling,
                           Ring ring) {
  const MatrixView& weights = product.weights;
  // Weights do not depend on the kernels ahead, so the first lap's load while those still run.
  const int early_slices = min(tiling.stages * tiling.slices, weights.slices());
  const TileLoader first(weights, input, tiling, tile_at(blockIdx.x, product, tiling));
  Ring early = ring;
  for (int slice = 0; slice < early_slices; slice += tiling.slices, early.advance()) {
    first.load_weights(early, slice);
  }
  wait_for_inputs();

  for (int index = blockIdx.x;; index += gridDim.x) {
    const Tile tile = tile_at(index, product, tiling);
    if (tile.first_stripe >= weights.stripes()) break;
    const TileLoader loader(weights, input, tiling, tile);
    for (int slice = 0; slice < weights.slices(); slice += tiling.slices, ring.advance()) {
      if (index != blockIdx.x || slice >= early_slices) {
        ring.drained[ring.stage].wait(ring.lap ^ 1);
        loader.load_weights(ring, slice);
      }
      loader.load_rows(ring, slice);
    }
  }
}

/// Widens the signed bytes 0 and 2 of a word. Under the exponent of 128, the low seven bits read
/// as 128 + low and the sign bit as 128 or 256, so their difference is the byte.
__device__ std::uint32_t dequantize(std::uint32_t bytes, __nv_bfloat162 scale) {
  const std::uint32_t low = (bytes & 0x007f007f) | 0x43004300;
  const std::uint32_t sign = (bytes & 0x00800080) | 0x43004300;
  const __nv_bfloat162 pair =
      __hmul2_rn(__hsub2_rn(as<__nv_bfloat162>(&low), as<__nv_bfloat162>(&sign)), scale);
  return as<std::uint32_t>(&pair);
}

template <WeightType kType>
__device__ void read_slice(const std::byte* slice, int lane, Fragment (&steps)[kSliceSteps]) {
  const auto* words = reinterpret_cast<const uint4*>(slice) + lane;
  if constexpr (kType == WeightType::bf16) {
#pragma unroll
    for (int step = 0; step < kSliceSteps; ++step) {
      const uint4 w = words[step * kWarpLanes];
      steps[step] = {w.x, w.y, w.z, w.w};
    }
  } else {
    const uint2 scales = as<uint2>(slice + kSliceWeights + lane / 4 * 8);
#pragma unroll
    for (int block = 0; block < 2; ++block) {
      const uint4 w = words[block * kWarpLanes];
      const std::uint32_t both = block == 0 ? scales.x : scales.y;
      const __nv_bfloat162 even = __low2bfloat162(as<__nv_bfloat162>(&both));
      const __nv_bfloat162 odd = __high2bfloat162(as<__nv_bfloat162>(&both));
      steps[2 * block] = {dequantize(w.x, even), dequantize(w.x >> 8, odd), dequantize(w.y, even),
                          dequantize(w.y >> 8, odd)};
      steps[2 * block + 1] = {dequantize(w.z, even), dequantize(w.z >> 8, odd),
                              dequantize(w.w, even), dequantize(w.w >> 8, odd)};
    }
  }
}

/// Hands a stage back to the loader, once the whole warp is done with it.
__device__ void release(const Ring& ring, int stage, int lane) {
  __syncwarp();
  if (lane == 0) ring.drained[stage].arrive();
}

/// Takes a stripe, which lies at `offset` in each stage, through all slices of a small tile.
template <WeightType kType, int kSums>
__device__ void multiply_alone(Ring& ring, int slices, int stage_slices, int offset,
                               float (&sums)[kSums]) {
  constexpr int kRows = 2 * kSums;
  const int lane = threadIdx.x % kWarpLanes;
  for (int first = 0; first < slices; first += stage_slices, ring.advance()) {
    const int count = min(stage_slices, slices - first);
    ring.filled[ring.stage].wait(ring.lap);
#pragma unroll kSlicesAtOnce
    for (int i = 0; i < count; ++i) {
      Fragment steps[kSliceSteps];
      read_slice<kType>(ring.data() + offset + i * slice_bytes(kType), lane, steps);
#pragma unroll
      for (int step = 0; step < kSliceSteps; step += 2) {
#pragma unroll
        for (int row = 0; row < kRows; row += 8) {
          const uint4 b = load_right_factors(ring.data() + (i * kRows + row) * kLineBytes +
                                             swizzled(lane % 8, step * 2 + lane / 8));
          warp_mma(sums + row / 2, steps[step], b.x, b.y);
          warp_mma(sums + row / 2, steps[step + 1], b.z, b.w);
        }
      }
    }
    release(ring, ring.stage, lane);
  }
}

/// The same for a large tile, where one slice is read while the one before is multiplied. The two
/// instructions round alike, which the tests of row independence hold them to.
template <WeightType kType, int kSums>
__device__ void multiply_together(Ring& ring, int slices, int offset, float (&sums)[kSums]) {
  const int lane = threadIdx.x % kWarpLanes;
  int running = -1;
  const auto multiply_slice = [&](Fragment(&steps)[kSliceSteps]) {
    ring.filled[ring.stage].wait(ring.lap);
    read_slice<kType>(ring.data() + offset, lane, steps);
    start_products(steps, [&] {
#pragma unroll
      for (int step = 0; step < kSliceSteps; ++step) {
        warpgroup_mma<true, Lines::columns>(sums, steps[step], ring.data(), step * 32, true);
      }
    });
    finish_all_but_last_products();
    if (running >= 0) release(ring, running, lane);
    running = ring.stage;
    ring.advance();
  };
  Fragment even[kSliceSteps];
  Fragment odd[kSliceSteps];
  pin(sums);
#pragma unroll 1
  while (true) {
    multiply_slice(even);
    if (--slices == 0) break;
    multiply_slice(odd);
    if (--slices == 0) break;
  }
  finish_products(sums);
  release(ring, running, lane);
}

/// Both gates are x times a sigmoid: of x for SiLU, and of a cubic for GELU.
__device__ float gated(Gate kind, float gate, float up) {
  const float slope = kind == Gate::gelu ? fmaf(gate * gate, 0.0713548163F, 1.59576912F) : 1;
  return __fdividef(gate, 1 + __expf(-slope * gate)) * up;
}

/// For an even output and the next.
__device__ float2 biases_of(const Product& product, int output) {
  const int outputs = product.weights.outputs;
  if (product.bias == nullptr || output >= outputs) return {};
  if (!product.weights.gated) return as<float2>(product.bias + output);
  return {product.bias[output / 2], product.bias[(outputs + output) / 2]};
}

/// A lane holds two neighbouring outputs, for two neighbouring rows of every eight.
template <int kSums>
__device__ void store_sums(const Product& product, const float (&sums)[kSums], int first_row,
                           int output) {
  if (output >= product.weights.outputs) return;
  const int column = product.weights.gated ? output / 2 : output;
  const auto for_each_row = [&](auto store) {
    float* to = product.output.row(first_row) + column;
    int stride = product.output.stride();
    asm volatile("" : "+r"(stride));  // Or every row's offset is kept in a register throughout.
#pragma unroll
    for (int i = 0; i < kSums / 2; ++i) {
      const int row = i / 2 * 8 + i % 2;
      const float* pair = sums + i / 2 * 4 + i % 2;
      if (row < product.rows - first_row) store(to + row * stride, row, pair[0], pair[2]);
    }
  };
  // Each element gets one addition, so an atomic one is exact, and nobody waits for a load.
  if (product.weights.gated && product.accumulate) {
    for_each_row([&](float* to, int, float gate, float up) {
      atomicAdd(to, gated(product.gate, gate, up));
    });
  } else if (product.weights.gated) {
    const OperandView next = product.next_operand;
    std::byte* const lines[2] = {next.at(first_row, column), next.at(first_row + 1, column)};
    for_each_row([&](float* to, int row, float gate, float up) {
      const float value = gated(product.gate, gate, up);
      __stcs(to, value);  // Seldom read, so it should not crowd the cache.
      if (next.data) as<__nv_bfloat16>(lines[row % 2] + row / 2 * 2 * kLineBytes) = value;
    });
  } else if (product.accumulate) {
    for_each_row([](float* to, int, float a, float b) { atomicAdd(&as<float2>(to), {a, b}); });
  } else {
    for_each_row([](float* to, int, float a, float b) { as<float2>(to) = {a, b}; });
  }
}

template <int kRows, WeightType kType>
__device__ void multiply_tiles(const Product& product, const Tiling& tiling, Ring ring, int warp) {
  const int lane = threadIdx.x % kWarpLanes;
  const int slices = product.weights.slices();
  const int stripe_offset = tiling.input_bytes() + warp * tiling.slices * slice_bytes(kType);
  for (int index = blockIdx.x;; index += gridDim.x) {
    const Tile tile = tile_at(index, product, tiling);
    if (tile.first_stripe >= product.weights.stripes()) break;
    const int output = (tile.first_stripe + warp) * kStripeOutputs + lane / 4 * 2;
    const float2 biases = biases_of(product, output);
    float sums[kRows / 2];
#pragma unroll
    for (int i = 0; i < kRows / 2; ++i) sums[i] = i % 4 < 2 ? biases.x : biases.y;
    if constexpr (kRows < kWarpgroupRows) {
      multiply_alone<kType>(ring, slices, tiling.slices, stripe_offset, sums);
    } else {
      multiply_together<kType>(ring, slices, stripe_offset, sums);
    }
    store_sums(product, sums, tile.first_row + lane % 4 * 2, output);
  }
}

/// The sums of the largest tile need registers that the loading warp must give up, which only a
/// group of four warps can do.
constexpr int loading_warps(int tile_rows) { return tile_rows == 256 ? 4 : 1; }

/// One warp for each stripe of a tile multiplies, and one further thread loads.
template <int kRows, WeightType kType>
__global__ void __launch_bounds__((kMaxTileStripes + loading_warps(kRows)) * kWarpLanes, 1)
    product_kernel(const Product product, const OperandView input, const Tiling tiling) {
  __shared__ Barrier filled[kMaxStages];
  __shared__ Barrier drained[kMaxStages];
  let_next_kernel_start();
  if (threadIdx.x < tiling.stages) {
    filled[threadIdx.x].init(1);
    drained[threadIdx.x].init(tiling.stripes);
    publish_shared_writes();
  }
  __syncthreads();

  const Ring ring{aligned_shared_memory(), filled, drained, tiling.stages,
                  tiling.stage_bytes(kType)};
  // The shuffle tells the compiler that a warp does not diverge here.
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / kWarpLanes, 0);
  if (warp < tiling.stripes) {
    if constexpr (loading_warps(kRows) > 1) asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");
    wait_for_inputs();
    multiply_tiles<kRows, kType>(product, tiling, ring, warp);
  } else {
    if constexpr (loading_warps(kRows) > 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
    if (threadIdx.x == tiling.stripes * kWarpLanes) load_tiles(product, input, tiling, ring);
  }
}

template <int kRows>
void launch_product(cudaStream_t stream, const Product& product, OperandView input,
                    const Tiling& tiling) {
  const WeightType type = product.weights.type;
  const Grid grid{dim3(tiling.blocks), (tiling.stripes + loading_warps(kRows)) * kWarpLanes,
                  tiling.stages * tiling.stage_bytes(type) + kTileAlignment};
  if (type == WeightType::q8) {
    launch<product_kernel<kRows, WeightType::q8>>(stream, grid, product, input, tiling);
  } else {
    launch<product_kernel<kRows, WeightType::bf16>>(stream, grid, product, input, tiling);
  }
}

constexpr int kF32Warps = 8;
constexpr int kF32Rows = 8;

/// f32 is for checking against other implementations: a warp takes two outputs of a few rows.
__global__ void f32_product_kernel(const Product product, const RowsView input) {
  let_next_kernel_start();
  wait_for_inputs();
  const MatrixView& weights = product.weights;
  const int lane = threadIdx.x % kWarpLanes;
  const int output = (blockIdx.x * kF32Warps + threadIdx.x / kWarpLanes) * 2;
  const int first_row = blockIdx.y * kF32Rows;
  if (output >= weights.outputs) return;

  const float2 biases = biases_of(product, output);
  float2 sums[kF32Rows] = {};
  for (int k = lane; k < weights.inputs; k += kWarpLanes) {
    const float even = as<float>(weights.weight(output, k));
    const float odd = as<float>(weights.weight(output + 1, k));
#pragma unroll
    for (int i = 0; i < kF32Rows; ++i) {
      const float x = input.row(min(first_row + i, product.rows - 1))[k];
      sums[i] = {fmaf(even, x, sums[i].x), fmaf(odd, x, sums[i].y)};
    }
  }
#pragma unroll
  for (int i = 0; i < kF32Rows; ++i) {
    const float even = lanes_sum(sums[i].x) + biases.x;
    const float odd = lanes_sum(sums[i].y) + biases.y;
    if (first_row + i >= product.rows || lane >= (weights.gated ? 1 : 2)) continue;
    float& to = product.output.row(first_row + i)[weights.gated ? output / 2 : output + lane];
    const float value = weights.gated ? gated(product.gate, even, odd) : lane == 0 ? even : odd;
    to = product.accumulate ? to + value : value;
  }
}

}  // namespace

void multiply(cudaStream_t stream, const Product& product, OperandView input,
              const Tiling& tiling) {
  switch (tiling.rows) {
    case 8:
      return launch_product<8>(stream, product, input, tiling);
    case 16:
      return launch_product<16>(stream, product, input, tiling);
    case 32:
      return launch_product<32>(stream, product, input, tiling);
    case 64:
      return launch_product<64>(stream, product, input, tiling);
    case 128:
      return launch_product<128>(stream, product, input, tiling);
    default:
      return launch_product<256>(stream, product, input, tiling);
  }
}

void multiply_f32(cudaStream_t stream, const Product& product, RowsView input) {
  const dim3 blocks(divide_up(product.weights.outputs, 2 * kF32Warps),
                    divide_up(product.rows, kF32Rows));
  launch<f32_product_kernel>(stream, {blocks, kF32Warps * kWarpLanes}, product, input);
}

}  // namespace paceline::cuda
