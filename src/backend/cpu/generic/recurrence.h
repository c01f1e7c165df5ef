#pragma once

#include "backend/cpu/generic/scaling.h"

namespace paceline::cpu {

template <class F>
inline float dot_product(const float* a, const float* b, int count) {
  F total = F::splat(0);
  for (int i = 0; i < count; i += kLanes) {
    total = fma(load_within<F>(a, i, count), load_within<F>(b, i, count), total);
  }
  return sum(total);
}

template <class F>
void convolve_row(const ConvolutionJob& job) {
  for (int i = 0; i < job.channels; i += kLanes) {
    F total = F::splat(0);
    for (int tap = 0; tap < job.taps; ++tap) {
      total =
          fma(F::load(job.inputs[tap] + i), F::load(job.weights + tap * job.tap_stride + i), total);
    }
    if (job.bias != nullptr) total = total + F::load(job.bias + i);
    activate(total, job.activation).store(job.output + i);
  }
}

/// What a token's query and key come to, which every strip needs.
struct DeltaScales {
  float query;
  float key;
  float query_by_key;  ///< Of the two once they are scaled.
};

/// One token on one strip. The output is worked out from the state before, as
/// decay * S'q + (k'q) * change, so a guess that nothing follows need not write a state at all.
template <class F>
inline void advance_strip(const ScanJob& job, const ScanToken& token, DeltaScales scales,
                          int column) {
  const std::size_t strip = std::size_t{1} * column * job.key_size;
  const float* const from = token.from + strip;
  F by_key[kPanelVectors] = {F::splat(0), F::splat(0)};
  F by_query[kPanelVectors] = {F::splat(0), F::splat(0)};
  for (int i = 0; i < job.key_size; ++i) {
    PACELINE_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) {
      const F state = F::load(from + i * kPanelWidth + v * kLanes);
      by_key[v] = fma(state, F::splat(token.key[i]), by_key[v]);
      by_query[v] = fma(state, F::splat(token.query[i]), by_query[v]);
    }
  }

  F change[kPanelVectors];
  PACELINE_UNROLL
  for (int v = 0; v < kPanelVectors; ++v) {
    const F value = load_within<F>(token.value, column + v * kLanes, job.value_size);
    change[v] = (value - by_key[v] * F::splat(token.decay * scales.key)) * F::splat(token.rate);
    fma(change[v], F::splat(scales.query_by_key),
        by_query[v] * F::splat(token.decay * scales.query))
        .store(token.output + column + v * kLanes);
    change[v] = change[v] * F::splat(scales.key);
  }
  if (token.to == nullptr) return;

  float* const to = token.to + strip;
  const float* const key = token.key;
  const F decay = F::splat(token.decay);
  for (int i = 0, size = job.key_size; i < size; ++i) {
    // A head's strips, and the heads, lie end to end.
    prefetch(from, (size + i) * kPanelWidth * sizeof(float));
    prefetch(from, ((size + i) * kPanelWidth + kLanes) * sizeof(float));
    const F weight = F::splat(key[i]);
    PACELINE_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) {
      const int at = i * kPanelWidth + v * kLanes;
      fma(change[v], weight, F::load(from + at) * decay).store(to + at);
    }
  }
}

/// A state's columns never meet, so a strip of them stays in the nearest cache for all the tokens.
template <class F>
void advance_delta(const ScanJob& job) {
  constexpr float kEpsilon = 1e-6F;
  DeltaScales scales[kScanTokens];
  for (int t = 0; t < job.count; ++t) {
    const ScanToken& token = job.tokens[t];
    const float queries = dot_product<F>(token.query, token.query, job.key_size) + kEpsilon;
    const float query = 1 / std::sqrt(queries * static_cast<float>(job.key_size));
    const float key = 1 / std::sqrt(dot_product<F>(token.key, token.key, job.key_size) + kEpsilon);
    scales[t] = {query, key, dot_product<F>(token.query, token.key, job.key_size) * query * key};
  }
  for (int column = 0; column < job.value_size; column += kPanelWidth) {
    for (int t = 0; t < job.count; ++t) advance_strip<F>(job, job.tokens[t], scales[t], column);
  }
}

/// One token of Mamba-2 on one strip. Two sums for each vector keep the adders busy.
template <class F, bool kWrites>
inline void advance_selective_strip(const ScanJob& job, const ScanToken& token, int column) {
  const std::size_t strip = std::size_t{1} * column * job.key_size;
  const float* const from = token.from + strip;
  float* const to = kWrites ? token.to + strip : nullptr;
  const float* const key = token.key;
  const float* const query = token.query;
  const int size = job.key_size;
  const F decay = F::splat(token.decay);
  F change[kPanelVectors];
  for (int v = 0; v < kPanelVectors; ++v) {
    change[v] =
        load_within<F>(token.value, column + v * kLanes, job.value_size) * F::splat(token.rate);
  }
  F even[kPanelVectors] = {F::splat(0), F::splat(0)};
  F odd[kPanelVectors] = {F::splat(0), F::splat(0)};
  for (int i = 0; i < size; ++i) {
    PACELINE_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) {
      const int at = i * kPanelWidth + v * kLanes;
      prefetch(from, (size * kPanelWidth + at) * sizeof(float));
      const F state = fma(change[v], F::splat(key[i]), F::load(from + at) * decay);
      if constexpr (kWrites) state.store(to + at);
      const F total = fma(state, F::splat(query[i]), even[v]);
      even[v] = odd[v];
      odd[v] = total;
    }
  }
  for (int v = 0; v < kPanelVectors; ++v)
    (even[v] + odd[v]).store(token.output + column + v * kLanes);
}

template <class F>
void advance_selective(const ScanJob& job) {
  for (int column = 0; column < job.value_size; column += kPanelWidth) {
    for (const ScanToken& token : std::span(job.tokens, job.count)) {
      token.to != nullptr ? advance_selective_strip<F, true>(job, token, column)
                          : advance_selective_strip<F, false>(job, token, column);
    }
  }
}

}  // namespace paceline::cpu
