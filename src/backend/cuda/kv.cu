// What writes to the KV store.

#include "backend/cuda/kernels.h"
#include "backend/cuda/values.cuh"

namespace paceline::cuda {
namespace {

constexpr int kHeadWarps = 8;
constexpr float kLargestF16 = 65504;

/// Pairs up the elements of a head: first those that turn together, then the rest.
struct Pairing {
  int count;
  int turning;

  __device__ int2 elements(int pair) const {
    return pair < turning ? int2{pair, turning + pair} : int2{turning + pair, count + pair};
  }
};

/// A lane's share of one head: pairs lane + 32 i.
template <int kPairs>
struct Head {
  Pairing pairing;
  float2 pairs[kPairs];

  __device__ static Head read(const float* from, Pairing pairing, int lane, float2 absent = {}) {
    Head head{pairing};
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const int pair = lane + i * kWarpLanes;
      const int2 at = pairing.elements(pair);
      head.pairs[i] = pair < pairing.count ? float2{from[at.x], from[at.y]} : absent;
    }
    return head;
  }

  __device__ void normalize(const Head& weights, float epsilon) {
    float squares = 0;
    for (const auto [x, y] : pairs) squares = fmaf(y, y, fmaf(x, x, squares));
    const float scale = 1 / sqrtf(lanes_sum(squares) / (2 * pairing.count) + epsilon);
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      pairs[i] = {pairs[i].x * scale * weights.pairs[i].x, pairs[i].y * scale * weights.pairs[i].y};
    }
  }

  __device__ void rotate(const Head& by) {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const auto [x, y] = pairs[i];
      const auto [cosine, sine] = by.pairs[i];
      pairs[i] = {x * cosine - y * sine, y * cosine + x * sine};
    }
  }

  /// Over the whole head, and NaN if it holds one: as an integer, NaN is above infinity.
  __device__ float largest() const {
    unsigned bits = 0;
    for (const float2& pair : pairs) {
      bits = max(bits, max(__float_as_uint(pair.x) << 1, __float_as_uint(pair.y) << 1));
    }
    return __uint_as_float(__reduce_max_sync(kAllLanes, bits) >> 1);
  }

  template <class T, class Convert>
  __device__ void write_as(std::byte* entry, const KvView& kv, int lane, Convert convert) const {
    T* to = reinterpret_cast<T*>(entry);
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const int pair = lane + i * kWarpLanes;
      if (pair >= pairing.count) break;
      to[pairing.elements(pair).x] = convert(pairs[i].x);
      to[pairing.elements(pair).y] = convert(pairs[i].y);
    }
    if (kv.head_size + lane < kv.padded_size()) to[kv.head_size + lane] = convert(0.F);
  }

  __device__ void write(std::byte* entry, KvType type, const KvView& kv, int lane) const {
    const auto same = [](float x) { return x; };
    if (type == KvType::f16) return write_as<__half>(entry, kv, lane, same);
    if (type == KvType::bf16) return write_as<__nv_bfloat16>(entry, kv, lane, same);
    if (type == KvType::f32) return write_as<float>(entry, kv, lane, same);
    const float scale = largest() / 127;
    write_as<std::int8_t>(entry, kv, lane,
                          [&](float x) { return scale > 0 ? __float2int_rn(x / scale) : 0; });
    if (lane == 0) as<float2>(entry + kv.padded_size()) = {scale, 0};
  }
};

/// A warp takes one query head, or one key head and its value head.
template <int kPairs>
__global__ void rotate_and_store_kernel(const AttentionJob job, const RawHeads raw) {
  let_next_kernel_start();
  const KvView& kv = job.kv;
  const int row = blockIdx.x;
  const int head = blockIdx.y * kHeadWarps + threadIdx.x / kWarpLanes;
  const int lane = threadIdx.x % kWarpLanes;
  const int turning = raw.rotations.width / 2;
  const Pairing pairing{kv.head_size / 2, turning};
  const Slot slot = job.batch.rows[row].slot;
  wait_for_inputs();
  if (head >= job.query_heads + kv.heads) return;

  const bool is_query = head < job.query_heads;
  const float* from = raw.qkv.row(row) + head * kv.head_size;
  auto turned = Head<kPairs>::read(from, pairing, lane);
  auto value =
      Head<kPairs>::read(from + kv.heads * kv.head_size, is_query ? Pairing{} : pairing, lane);
  const auto angles = Head<kPairs>::read(raw.rotations.row(row), {turning, turning}, lane, {1, 0});
  if (const float* norm = is_query ? raw.query_norm : raw.key_norm) {
    turned.normalize(Head<kPairs>::read(norm, pairing, lane), raw.epsilon);
  }
  turned.rotate(angles);

  if (is_query) {
    const std::size_t index = (std::size_t{blockIdx.x} * job.query_heads + head) * kv.padded_size();
    turned.write(job.queries + index * (kv.type == KvType::f32 ? 4 : 2),
                 kv.type == KvType::q8 ? KvType::f16 : kv.type, kv, lane);
    return;
  }
  // The tensor cores multiply a masked value by zero, so it must be finite. A bad value becomes a
  // bad key, which spoils just the rows that see it.
  const bool narrow = kv.type == KvType::f16 || kv.type == KvType::q8;
  if (!(value.largest() <= (narrow ? kLargestF16 : 0x1p127F))) {
    value = {pairing};
    turned.pairs[0].x = NAN;
  }
  std::byte* key = kv.key(slot, head - job.query_heads);
  turned.write(key, kv.type, kv, lane);
  value.write(key + kv.key_to_value(), kv.type, kv, lane);
}

__global__ void copy_slots_kernel(KvView kv, std::size_t layer_bytes, const SlotCopy* copies) {
  wait_for_inputs();
  const SlotCopy copy = copies[blockIdx.x];
  kv.data += blockIdx.y * layer_bytes;
  const int words = copy.count * kv.entry_bytes() / 8;
  for (int i = threadIdx.x; i < 2 * kv.heads * words; i += blockDim.x) {
    const int offset = i / words * kv.key_to_value() + i % words * 8;
    as<uint2>(kv.key(copy.to, 0) + offset) = as<uint2>(kv.key(copy.from, 0) + offset);
  }
}

}  // namespace

void rotate_and_store(cudaStream_t stream, const AttentionJob& job, const RawHeads& raw) {
  const Grid grid{dim3(job.batch.shape.rows, divide_up(job.query_heads + job.kv.heads, kHeadWarps)),
                  kHeadWarps * kWarpLanes};
  if (job.kv.head_size <= 64) {
    launch<rotate_and_store_kernel<1>>(stream, grid, job, raw);
  } else if (job.kv.head_size <= 128) {
    launch<rotate_and_store_kernel<2>>(stream, grid, job, raw);
  } else {
    launch<rotate_and_store_kernel<kMaxHeadSize / 64>>(stream, grid, job, raw);
  }
}

void copy_slots(cudaStream_t stream, const KvView& first_layer, int layers, std::size_t layer_bytes,
                const SlotCopy* copies, int count) {
  launch<copy_slots_kernel>(stream, {dim3(count, layers), 512}, first_layer, layer_bytes, copies);
}

}  // namespace paceline::cuda
