// One thread block answers one draw. Every filter is a threshold that a radix selection finds, so
// nothing is sorted, and whatever threads add up together is an integer.

#include <climits>

#include "backend/cuda/kernels.h"
#include "backend/cuda/values.cuh"

namespace paceline::cuda {
namespace {

using Weight = unsigned long long;

constexpr int kSamplerThreads = 1024;
constexpr int kDigitBits = 11;
constexpr int kDigits = 1 << kDigitBits;
static_assert(kDigits == 2 * kSamplerThreads);

/// Integers in the order of the floats, with NaN above infinity.
__device__ unsigned key_of(float value) {
  if (value != value) return UINT_MAX;
  const unsigned bits = __float_as_uint(value + 0);  // Adding zero makes -0 into +0.
  return bits >> 31 ? ~bits : bits | 1U << 31;
}

__device__ float value_of(unsigned key) {
  return __uint_as_float(key >> 31 ? key ^ 1U << 31 : ~key);
}

/// A token and its value as one integer: the larger is the better, and of equals the lower id.
struct Candidate {
  Weight bits = 0;

  __device__ static Candidate of(unsigned key, TokenId token) {
    return {Weight{key} << 32 | ~static_cast<unsigned>(token)};
  }
  __device__ static Candidate of(float value, TokenId token) { return of(key_of(value), token); }
  __device__ float value() const { return value_of(bits >> 32); }
  __device__ TokenId token() const { return static_cast<TokenId>(~bits); }
  __device__ bool admits(float value, TokenId token) const { return of(value, token).bits >= bits; }
};

struct Values {
  const float* data;
  int count;

  /// Deals all tokens to the block's threads.
  template <class Visit>
  __device__ void for_each(Visit visit) const {
    constexpr int kLoadsAtOnce = 4;
    constexpr int kStep = 4 * kSamplerThreads;
    for (int first = threadIdx.x * 4; first < count; first += kLoadsAtOnce * kStep) {
      float4 loaded[kLoadsAtOnce];
#pragma unroll
      for (int i = 0; i < kLoadsAtOnce; ++i) {
        loaded[i] = as<float4>(data + (first + i * kStep < count ? first + i * kStep : first));
      }
#pragma unroll
      for (int i = 0; i < 4 * kLoadsAtOnce; ++i) {
        const TokenId token = first + i / 4 * kStep + i % 4;
        if (token < count) visit((&loaded[i / 4].x)[i % 4], token);
      }
    }
  }
};

/// The token with the largest score(value, token).
template <class Score>
__device__ Candidate best_of(const Values& values, Score score) {
  Weight best = 0;
  values.for_each([&](float value, TokenId token) {
    best = max(best, Candidate::of(score(value, token), token).bits);
  });
  return {block_reduce(best, [](Weight x) { return lanes_max(x); })};
}

__device__ __noinline__ Candidate best_of(const Values& values) {
  return best_of(values, [](float value, TokenId) { return value; });
}

/// exp(exponent) in fixed point, for an exponent of at most 0. 2^23 of them fit in a sum.
__device__ Weight mass_of(float exponent) { return __float2ull_rz(__expf(exponent) * 0x1p40F); }

/// The sum of `value` over the threads before this one.
__device__ Weight sum_before(Weight value) {
  __shared__ Weight of_warp[kWarpLanes];
  const int lane = threadIdx.x % kWarpLanes;
  const int warp = threadIdx.x / kWarpLanes;
  Weight through = value;
  for (int distance = 1; distance < kWarpLanes; distance *= 2) {
    const Weight earlier = __shfl_up_sync(kAllLanes, through, distance);
    if (lane >= distance) through += earlier;
  }
  if (lane == kWarpLanes - 1) of_warp[warp] = through;
  __syncthreads();
  const Weight warps_before = lanes_sum(lane < warp ? of_warp[lane] : 0);
  __syncthreads();
  return warps_before + through - value;
}

struct Weighted {
  unsigned key;
  Weight weight;
};

struct Border {
  unsigned key;
  Weight above;  ///< The weight of all larger keys.
  Weight tied;   ///< The weight of this key.
};

/// The largest key whose weight, with that of all larger keys, reaches `target`. The whole must.
template <class Weigh>
__device__ Border find_border(const Values& values, Weight target, Weigh weigh) {
  // In halves, since shared memory adds 32 bits at once but loops for 64.
  __shared__ unsigned low[kDigits];
  __shared__ unsigned high[kDigits];
  __shared__ Border found;
  Border border{};
  unsigned settled = 0;
#pragma unroll 1
  for (int shift = 2 * kDigitBits; shift >= 0; shift -= kDigitBits) {
    const unsigned top_digit = kDigits - 1 - 2 * threadIdx.x;
    for (int i = 0; i < 2; ++i) low[top_digit - i] = high[top_digit - i] = 0;
    __syncthreads();
    values.for_each([&](float value, TokenId token) {
      const auto [key, weight] = weigh(value, token);
      if ((key & settled) != border.key || weight == 0) return;
      const unsigned digit = (key >> shift) % kDigits;
      const auto carried = (atomicAdd(&low[digit], static_cast<unsigned>(weight)) + weight) >> 32;
      if (carried != 0) atomicAdd(&high[digit], static_cast<unsigned>(carried));
    });
    __syncthreads();

    const auto weight_of = [&](unsigned digit) { return Weight{high[digit]} << 32 | low[digit]; };
    Weight above = border.above + sum_before(weight_of(top_digit) + weight_of(top_digit - 1));
    for (int i = 0; i < 2; ++i) {
      const Weight tied = weight_of(top_digit - i);
      if (above < target && target <= above + tied) {
        found = {border.key | (top_digit - i) << shift, above, tied};
      }
      above += tied;
    }
    __syncthreads();
    border = found;
    settled = UINT_MAX << shift;
  }
  return border;
}

/// The worst candidate that top-k keeps, for k from 1 to the number of tokens.
__device__ __noinline__ Candidate top_k_floor(const Values& values, int k, bool exact) {
  const Border border = find_border(values, k, [](float value, TokenId) {
    return Weighted{key_of(value), 1};
  });
  if (!exact || border.above + border.tied == k) return Candidate::of(border.key, INT_MAX);
  const Border id = find_border(values, k - border.above, [&](float value, TokenId token) {
    return Weighted{~static_cast<unsigned>(token), key_of(value) == border.key};
  });
  return Candidate::of(border.key, static_cast<TokenId>(~id.key));
}

__device__ float gumbel_noise(std::uint32_t bits) {
  // The winners come from just below 1, where only the distance to 1 fits in a float.
  const bool upper = bits >> 31;
  const float distance = (static_cast<float>(upper ? ~bits : bits) + 0.5F) * 0x1p-32F;
  return -logf(upper ? -log1pf(-distance) : -logf(distance));
}

__device__ TokenId sample(const Values& logits, float greatest, const DrawJob& job) {
  const Filter filter = job.filter;
  const float sharpness = 1 / filter.temperature;
  const auto scaled = [&](float logit) { return (logit - greatest) * sharpness; };

  Candidate floor;
  if (filter.top_k > 0 && filter.top_k < logits.count) {
    floor = top_k_floor(logits, filter.top_k, filter.exact_top_k);
  }
  if (filter.top_p < 1) {
    const auto weigh = [&](float logit, TokenId token) {
      return Weighted{key_of(logit), floor.admits(logit, token) ? mass_of(scaled(logit)) : 0};
    };
    Weight mass = 0;
    logits.for_each([&](float logit, TokenId token) { mass += weigh(logit, token).weight; });
    const Weight target = __double2ull_ru(static_cast<double>(block_sum(mass)) * filter.top_p);
    const Border border = find_border(logits, max(target, Weight{1}), weigh);
    floor.bits = max(floor.bits, Candidate::of(border.key, INT_MAX).bits);
  }

  // Noise lies between -3.2 and 22.9, so a token further down than this cannot win.
  const float lowest = fmaxf(logf(filter.min_p), -26.1F);
  const std::uint64_t stream = job.noise_stream;
  return best_of(logits,
                 [&](float logit, TokenId token) {
                   if (!floor.admits(logit, token) || !(scaled(logit) >= lowest)) return -INFINITY;
                   return scaled(logit) + gumbel_noise(noise_bits(stream, token));
                 })
      .token();
}

/// Turns logits into logprobs.
struct Normalizer {
  float greatest = 0;
  float log_mass = 0;

  __device__ float operator()(float logit) const { return logit - greatest - log_mass; }
};

__device__ Normalizer normalizer_of(const Values& logits, float greatest) {
  Weight mass = 0;
  logits.for_each([&](float logit, TokenId) { mass += mass_of(logit - greatest); });
  return {greatest, logf(static_cast<float>(block_sum(mass)) * 0x1p-40F)};
}

__device__ Values edit(const Values& logits, const Normalizer& normalize, const DrawJob& job) {
  float* edited = job.edited;
  logits.for_each([&](float logit, TokenId token) { edited[token] = normalize(logit); });
  __syncthreads();
  for (int i = threadIdx.x; i < job.edit_count; i += kSamplerThreads) {
    const LogitEdit change = job.edits[i];
    float x = edited[change.token] + change.bias;
    if (change.repeated) x = x > 0 ? x / job.repetition_penalty : x * job.repetition_penalty;
    edited[change.token] = change.penalty == INFINITY ? -INFINITY : x - change.penalty;
  }
  __syncthreads();
  return {edited, logits.count};
}

/// Lists the best of `values`, and returns how many there are.
__device__ int list_top(const Values& values, const Normalizer& normalize, const DrawJob& job) {
  __shared__ Weight kept[kMaxTopTokens];
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  const Candidate floor = top_k_floor(values, min(job.top_count, values.count), true);
  values.for_each([&](float value, TokenId token) {
    if (value == -INFINITY || !floor.admits(value, token)) return;
    kept[atomicAdd(&count, 1)] = Candidate::of(value, token).bits;
  });
  __syncthreads();
  if (threadIdx.x < count) {
    const Candidate mine{kept[threadIdx.x]};
    int better = 0;
    for (int i = 0; i < count; ++i) better += kept[i] > mine.bits;
    const float logprob = normalize(job.logits[mine.token()]);
    job.top[better] = {mine.token(), logprob,
                       job.kind == Draw::Kind::rank ? mine.value() : logprob};
  }
  return count;
}

__device__ PickRecord answer(const DrawJob& job, int vocabulary) {
  constexpr PickRecord kFailed{.failed = 1};
  const Values logits{job.logits, vocabulary};
  Candidate best = best_of(logits);
  if (!isfinite(best.value())) return kFailed;
  const bool ranks = job.kind == Draw::Kind::rank;
  const bool samples = job.kind == Draw::Kind::sample;
  const bool scores = job.want_logprobs || !samples;
  const Normalizer normalize = scores ? normalizer_of(logits, best.value()) : Normalizer{};

  Values edited = logits;
  if (job.edited != nullptr) {
    edited = edit(logits, ranks ? normalize : Normalizer{}, job);
    best = best_of(edited);
    if (!isfinite(best.value())) return kFailed;
  }

  PickRecord pick{.token = job.kind == Draw::Kind::score ? job.token : best.token()};
  if (samples && job.filter.temperature > 0) pick.token = sample(edited, best.value(), job);
  if (scores) pick.logprob = normalize(job.logits[pick.token]);
  if (job.top_count > 0) {
    const Normalizer zero{0, 0};
    pick.top_count = list_top(ranks ? edited : logits, scores ? normalize : zero, job);
  }
  return pick;
}

__global__ void __launch_bounds__(kSamplerThreads)
    draw_kernel(const DrawJob* jobs, int vocabulary) {
  wait_for_inputs();
  const DrawJob& job = jobs[blockIdx.x];
  const PickRecord pick = answer(job, vocabulary);
  if (threadIdx.x == 0) *job.pick = pick;
}

}  // namespace

void draw(cudaStream_t stream, const DrawJob* jobs, int count, int vocabulary) {
  launch<draw_kernel>(stream, {dim3(count), kSamplerThreads}, jobs, vocabulary);
}

}  // namespace paceline::cuda
