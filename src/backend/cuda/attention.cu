// Paged attention. A segment's softmax and sums start from nothing, and segments are merged from
// left to right. So one thread block may walk through a row's segments, as for a prompt, or many
// may take one each and leave the merging to a second kernel, and the bits are the same.

#include <cfloat>

#include "backend/cuda/hopper.cuh"
#include "backend/cuda/kernels.h"
#include "backend/cuda/values.cuh"

namespace paceline::cuda {
namespace {

constexpr int kAttentionThreads = 4 * kWarpLanes;
constexpr int kBlockQueries = 64;
/// A head is cut into panels of one line each.
constexpr int kPanelSize = 64;
constexpr int kPanelBytes = kSegmentTokens * kLineBytes;
constexpr float kLog2E = 1.44269504F;
static_assert(kAttentionThreads == kSegmentTokens);

__device__ float power_of_two(float exponent) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(exponent));
  return result;
}

/// The softmax of some positions: their weights are 2^(score - maximum), and add up to `mass`.
struct Softmax {
  float maximum = -FLT_MAX;
  float mass = 0;
};

/// How the sums so far and those of the next segment combine.
struct Blend {
  float before;
  float next;

  __device__ float operator()(float sum, float added) const {
    return fmaf(added, next, sum * before);
  }
};

/// A segment that is masked entirely changes nothing.
__device__ Blend merge(Softmax& total, const Softmax& next) {
  const float maximum = fmaxf(total.maximum, next.maximum);
  const Blend blend{power_of_two(total.maximum - maximum), power_of_two(next.maximum - maximum)};
  total = {maximum, blend(total.mass, next.mass)};
  return blend;
}

/// Writes pairs of one head's sums, as the attention's output.
class HeadOutput {
 public:
  __device__ HeadOutput(const AttentionJob& job, int row, int head, float mass)
      : next_(job.next_operand),
        row_(row),
        column_(head * job.kv.head_size),
        to_(job.output.row(row) + column_),
        scale_(1 / mass) {}

  __device__ void store(int k, float2 sums) const {
    const float2 value{sums.x * scale_, sums.y * scale_};
    as<float2>(to_ + k) = value;
    if (next_.data) as<std::uint32_t>(next_.at(row_, column_ + k)) = bf16_pair(value.x, value.y);
  }

 private:
  OperandView next_;
  int row_;
  int column_;
  float* to_;
  float scale_;
};

__device__ float* partial_of(const AttentionJob& job, int partial, int head) {
  return job.partials + (std::ptrdiff_t{partial} * job.query_heads + head) * job.partial_floats();
}

/// One head of one row. A thread shares two of these with three other lanes.
struct Query {
  bool present;
  int row;
  int head;
  int position;
  int first_partial;
};

__device__ uint4 widen_chunk(const std::byte* entry, int chunk, int padded_size) {
  const float scale = as<float>(entry + padded_size);
  const uint2 words = as<uint2>(entry + chunk * 8);
  const auto pair = [&](std::uint32_t bytes) {
    return f16_pair(static_cast<std::int8_t>(bytes) * scale,
                    static_cast<std::int8_t>(bytes >> 8) * scale);
  };
  return {pair(words.x), pair(words.x >> 16), pair(words.y), pair(words.y >> 16)};
}

/// Starts to fill a tile with a segment's keys or values. Zeros stand in for what is absent.
template <int kPanels, KvType kType>
__device__ void load_segment(std::byte* tile, const std::byte* const* keys, int offset,
                             const KvView& kv) {
  constexpr int kTokensAtOnce = kAttentionThreads / 8;
  const int first_token = threadIdx.x / 8;
  const int first_chunk = threadIdx.x % 8;
  std::byte* first_to = tile + swizzled(first_token, first_chunk);
#pragma unroll
  for (int token = 0; token < kSegmentTokens; token += kTokensAtOnce) {
    const std::byte* key = keys[first_token + token];
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      const int chunk = panel * 8 + first_chunk;
      const bool present = key != nullptr && chunk * 8 < kv.head_size;
      std::byte* to = first_to + panel * kPanelBytes + token * kLineBytes;
      if constexpr (kType == KvType::q8) {
        // Reading something harmless instead of branching lets all of the loads start at once.
        const uint4 wide =
            widen_chunk(present ? key + offset : kv.data, present ? chunk : 0, kv.padded_size());
        as<uint4>(to) = present ? wide : uint4{};
      } else {
        copy_chunk(to, key + (offset + first_chunk * 16) + panel * kLineBytes, present);
      }
    }
  }
}

__device__ void wait_for_tiles() {
  wait_for_chunks();
  publish_shared_writes();
  __syncthreads();
}

/// A thread's share of the attention of 64 queries to one key head.
template <int kPanels, bool kBf16>
class QueryTile {
 public:
  __device__ QueryTile(const AttentionJob& job, const Query (&queries)[2])
      : job_(job), queries_(queries), column_(threadIdx.x % 4 * 2) {
    const int size = job.kv.padded_size();
#pragma unroll
    for (int q = 0; q < 2; ++q) {
      const std::ptrdiff_t index = queries[q].row * job.query_heads + queries[q].head;
      const std::byte* from = job.queries + (index * size + column_) * 2;
#pragma unroll
      for (int k = 0; k < kPanels * kPanelSize; k += 8) {
        factors_[k / 16].pairs[k % 16 / 4 + q] = k < size ? as<std::uint32_t>(from + k * 2) : 0;
      }
    }
  }

  __device__ void score(const std::byte* keys, float (&scores)[kSegmentTokens / 2]) {
    start_products(factors_, [&] {
#pragma unroll
      for (int step = 0; step < kPanels * 4; ++step) {
        warpgroup_mma<kBf16, Lines::columns>(scores, factors_[step], keys,
                                             step / 4 * kPanelBytes + step % 4 * 32, step > 0);
      }
    });
    finish_products(scores);
  }

  /// Turns a segment's scores into weights, as left factors.
  __device__ void weigh(int segment, float (&scores)[kSegmentTokens / 2],
                        Fragment (&weights)[kSegmentTokens / 16], Softmax (&softmax)[2]) const {
    const float scale = job_.scale * kLog2E;
#pragma unroll
    for (int q = 0; q < 2; ++q) {
      const auto score = [&](int i) -> float& { return scores[i / 2 * 4 + q * 2 + i % 2]; };
      const int last_seen = queries_[q].position - segment * kSegmentTokens;
      const int first_seen = job_.first_seen(queries_[q].position) - segment * kSegmentTokens;
      if (first_seen > 0 || last_seen < kSegmentTokens - 1) {
#pragma unroll
        for (int i = 0; i < kSegmentTokens / 4; ++i) {
          const int token = i / 2 * 8 + i % 2;
          if (token < first_seen - column_ || token > last_seen - column_) score(i) = -INFINITY;
        }
      }
      float largest[4] = {score(0), score(1), score(2), score(3)};
#pragma unroll
      for (int i = 4; i < kSegmentTokens / 4; ++i) largest[i % 4] = fmaxf(largest[i % 4], score(i));
      const float maximum =
          lanes_max<4>(fmaxf(fmaxf(largest[0], largest[1]), fmaxf(largest[2], largest[3]))) * scale;
      const float shift = maximum == -INFINITY ? 0 : -maximum;
      float mass = 0;
#pragma unroll
      for (int i = 0; i < kSegmentTokens / 4; i += 2) {
        const float low = power_of_two(fmaf(score(i), scale, shift));
        const float high = power_of_two(fmaf(score(i + 1), scale, shift));
        mass += low + high;
        weights[i / 4].pairs[i % 4 + q] = kBf16 ? bf16_pair(low, high) : f16_pair(low, high);
      }
      softmax[q] = {maximum, lanes_sum<4>(mass)};
    }
  }

  /// Adds a segment's weighted values to the totals. A block of split rows has only one segment,
  /// whose sums then pass into the totals unchanged.
  __device__ void add(const std::byte* values, Fragment (&weights)[kSegmentTokens / 16],
                      const Softmax (&softmax)[2]) {
    const Blend blend[2] = {merge(total_[0], softmax[0]), merge(total_[1], softmax[1])};
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      float sums[kPanelSize / 2];
      start_products(weights, [&] {
#pragma unroll
        for (int step = 0; step < kSegmentTokens / 16; ++step) {
          const int offset = panel * kPanelBytes + step * 16 * kLineBytes;
          warpgroup_mma<kBf16, Lines::rows>(sums, weights[step], values, offset, step > 0);
        }
      });
      finish_products(sums);
#pragma unroll
      for (int i = 0; i < kPanelSize / 2; ++i) {
        float& total = sums_[panel * kPanelSize / 2 + i];
        total = blend[i / 2 % 2](total, sums[i]);
      }
    }
  }

  __device__ void store(int segment) const {
#pragma unroll
    for (int q = 0; q < 2; ++q) {
      const Query& query = queries_[q];
      if (!query.present || query.position < segment * kSegmentTokens) continue;
      const auto pair = [&](int k) {
        return float2{sums_[k / 2 + q * 2], sums_[k / 2 + q * 2 + 1]};
      };
      if (query.first_partial < 0) {
        const HeadOutput output(job_, query.row, query.head, total_[q].mass);
#pragma unroll
        for (int k = 0; k < kPanels * kPanelSize; k += 8) {
          if (k + column_ < job_.kv.head_size) output.store(k + column_, pair(k));
        }
        continue;
      }
      float* partial = partial_of(job_, query.first_partial + segment, query.head);
#pragma unroll
      for (int k = 0; k < kPanels * kPanelSize; k += 8) {
        if (k < job_.kv.head_size) as<float2>(partial + k + column_) = pair(k);
      }
      if (column_ == 0) as<Softmax>(partial + job_.kv.padded_size()) = total_[q];
    }
  }

 private:
  const AttentionJob& job_;
  const Query (&queries_)[2];
  int column_;
  Fragment factors_[kPanels * 4];
  Softmax total_[2];
  float sums_[kPanels * kPanelSize / 2] = {};
};

/// A span's queries to one key head are its rows times the heads of a group. Each part of 64 is a
/// thread block.
constexpr int parts_of_span(const AttentionJob& job) {
  return divide_up(job.batch.shape.span_rows * (job.query_heads / job.kv.heads), kBlockQueries);
}

/// The segments and queries that fall to this thread block.
struct Share {
  __device__ explicit Share(const AttentionJob& job) : job(job) {
    const int group = job.query_heads / job.kv.heads;
    const int part = blockIdx.x / job.kv.heads;
    const Span span = job.batch.spans[part / parts_of_span(job)];
    const int first_query = part % parts_of_span(job) * kBlockQueries;
    const int last_query = min(first_query + kBlockQueries, span.rows * group) - 1;
    if (last_query < first_query) return;

    kv_head = blockIdx.x % job.kv.heads;
    last_row = job.batch.rows[span.first_row + last_query / group];
    first_position = job.first_seen(job.batch.rows[span.first_row].position);
    first_segment = max(span.first_segment, first_position / kSegmentTokens);
    end_segment = min(span.end_segment, last_row.position / kSegmentTokens + 1);
#pragma unroll
    for (int q = 0; q < 2; ++q) {
      const int wanted = first_query + threadIdx.x / kWarpLanes * 16 + threadIdx.x / 4 % 8 + q * 8;
      const int index = min(wanted, last_query);
      const int row = span.first_row + index / group;
      queries[q] = {wanted == index, row, kv_head * group + index % group,
                    job.batch.rows[row].position, job.batch.rows[row].first_partial};
    }
  }

  /// The key of this thread's token in a segment, or null if no query sees it.
  __device__ const std::byte* find_key(int segment) const {
    const int position = segment * kSegmentTokens + threadIdx.x;
    if (segment >= end_segment || position < first_position || position > last_row.position)
      return nullptr;
    return job.kv.key(job.batch.slot_seen(last_row, position), kv_head);
  }

  const AttentionJob& job;
  int first_position = 0;
  int first_segment = 0;
  int end_segment = 0;
  int kv_head = 0;
  RowInfo last_row;
  Query queries[2];
};

/// Shared memory holds three tiles: a segment's values, its keys, and the next segment's keys.
template <int kPanels, KvType kType>
__global__ void __launch_bounds__(kAttentionThreads, kPanels == 1 ? 3 : 1)
    attention_kernel(const AttentionJob job) {
  __shared__ const std::byte* key_of_token[2][kSegmentTokens];
  let_next_kernel_start();
  const KvView& kv = job.kv;
  const Share share(job);
  if (share.end_segment <= share.first_segment) return;
  key_of_token[0][threadIdx.x] = share.find_key(share.first_segment);
  key_of_token[1][threadIdx.x] = share.find_key(share.first_segment + 1);
  __syncthreads();
  wait_for_inputs();

  std::byte* values = aligned_shared_memory();
  const auto keys = [&](int side) { return values + (1 + side) * kPanels * kPanelBytes; };
  load_segment<kPanels, kType>(keys(0), key_of_token[0], 0, kv);
  QueryTile<kPanels, kType == KvType::bf16> tile(job, share.queries);
  int side = 0;
  for (int segment = share.first_segment; segment < share.end_segment; ++segment, side ^= 1) {
    load_segment<kPanels, kType>(values, key_of_token[side], kv.key_to_value(), kv);
    if (segment + 1 < share.end_segment) {
      load_segment<kPanels, kType>(keys(side ^ 1), key_of_token[side ^ 1], 0, kv);
    }
    if (segment == share.first_segment) wait_for_tiles();

    float scores[kSegmentTokens / 2];
    Fragment weights[kSegmentTokens / 16];
    Softmax softmax[2];
    tile.score(keys(side), scores);
    tile.weigh(segment, scores, weights, softmax);
    const std::byte* later_key = share.find_key(segment + 2);
    wait_for_tiles();
    tile.add(values, weights, softmax);
    key_of_token[side][threadIdx.x] = later_key;
    __syncthreads();
  }
  tile.store(share.first_segment);
}

/// A block takes one head of one split row, and a thread two elements.
__global__ void merge_kernel(const AttentionJob job) {
  let_next_kernel_start();
  const int row = job.batch.split_rows[blockIdx.x];
  const int k = threadIdx.x * 2;
  if (row < 0 || k >= job.kv.head_size) return;
  const RowInfo info = job.batch.rows[row];
  const int segments = info.position / kSegmentTokens + 1;
  wait_for_inputs();

  constexpr int kLoadsAtOnce = 8;
  Softmax total;
  float2 sums{};
  for (int first = job.first_seen(info.position) / kSegmentTokens; first < segments;
       first += kLoadsAtOnce) {
    Softmax softmax[kLoadsAtOnce];
    float2 added[kLoadsAtOnce];
#pragma unroll
    for (int i = 0; i < kLoadsAtOnce; ++i) {
      const int segment = min(first + i, segments - 1);
      const float* partial = partial_of(job, info.first_partial + segment, blockIdx.y);
      softmax[i] = as<Softmax>(partial + job.kv.padded_size());
      added[i] = as<float2>(partial + k);
    }
#pragma unroll
    for (int i = 0; i < kLoadsAtOnce; ++i) {
      if (first + i >= segments) break;
      const Blend blend = merge(total, softmax[i]);
      sums = {blend(sums.x, added[i].x), blend(sums.y, added[i].y)};
    }
  }
  HeadOutput(job, row, blockIdx.y, total.mass).store(k, sums);
}

/// f32 is for checking against other implementations: a warp takes one head of one row, and every
/// position is a segment.
__global__ void f32_attention_kernel(const AttentionJob job) {
  constexpr int kPairs = kMaxHeadSize / 2 / kWarpLanes;
  let_next_kernel_start();
  wait_for_inputs();
  const KvView& kv = job.kv;
  const RowInfo row = job.batch.rows[blockIdx.x];
  const int head = blockIdx.y;
  const auto pair = [&](const std::byte* entry, int i) {
    const int k = (i * kWarpLanes + threadIdx.x) * 2;
    return k < kv.head_size ? as<float2>(entry + k * sizeof(float)) : float2{};
  };
  const std::byte* query =
      job.queries + (std::size_t{blockIdx.x} * job.query_heads + head) * kv.entry_bytes();

  Softmax total;
  float2 sums[kPairs] = {};
  for (int position = job.first_seen(row.position); position <= row.position; ++position) {
    const std::byte* key =
        kv.key(job.batch.slot_seen(row, position), head / (job.query_heads / kv.heads));
    float score = 0;
    for (int i = 0; i < kPairs; ++i) {
      const float2 q = pair(query, i);
      const float2 k = pair(key, i);
      score = fmaf(q.y, k.y, fmaf(q.x, k.x, score));
    }
    const Blend blend = merge(total, {lanes_sum(score) * job.scale * kLog2E, 1});
    for (int i = 0; i < kPairs; ++i) {
      const float2 value = pair(key + kv.key_to_value(), i);
      sums[i] = {blend(sums[i].x, value.x), blend(sums[i].y, value.y)};
    }
  }
  const HeadOutput output(job, blockIdx.x, head, total.mass);
  for (int i = 0; i < kPairs; ++i) {
    const int k = (i * kWarpLanes + threadIdx.x) * 2;
    if (k < kv.head_size) output.store(k, sums[i]);
  }
}

template <int kPanels>
void launch_attention(cudaStream_t stream, const AttentionJob& job) {
  const Grid grid{dim3(job.batch.shape.spans * parts_of_span(job) * job.kv.heads),
                  kAttentionThreads, 3 * kPanels * kPanelBytes + kTileAlignment};
  if (job.kv.type == KvType::f16) {
    launch<attention_kernel<kPanels, KvType::f16>>(stream, grid, job);
  } else if (job.kv.type == KvType::bf16) {
    launch<attention_kernel<kPanels, KvType::bf16>>(stream, grid, job);
  } else {
    launch<attention_kernel<kPanels, KvType::q8>>(stream, grid, job);
  }
}

}  // namespace

void attend(cudaStream_t stream, const AttentionJob& job) {
  const BatchShape& shape = job.batch.shape;
  if (job.kv.type == KvType::f32) {
    launch<f32_attention_kernel>(stream, {dim3(shape.rows, job.query_heads), kWarpLanes}, job);
    return;
  }
  if (job.kv.head_size <= kPanelSize) {
    launch_attention<1>(stream, job);
  } else if (job.kv.head_size <= 2 * kPanelSize) {
    launch_attention<2>(stream, job);
  } else {
    launch_attention<kMaxHeadSize / kPanelSize>(stream, job);
  }
  if (shape.split_rows > 0) {
    const int threads = round_up(job.kv.head_size / 2, kWarpLanes);
    launch<merge_kernel>(stream, {dim3(shape.split_rows, job.query_heads), threads}, job);
  }
}

}  // namespace paceline::cuda
