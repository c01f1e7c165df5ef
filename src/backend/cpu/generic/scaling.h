#pragma once

#include "backend/cpu/generic/vector_math.h"

namespace paceline::cpu {

/// The vector at `index` of `count` floats, with zeros past their end.
template <class F>
inline F load_within(const float* values, int index, int count) {
  if (index + kLanes <= count) return F::load(values + index);
  const F zero = F::splat(0);
  return index < count ? keep_first(count - index, F::load(values + index), zero) : zero;
}

template <class F>
void scale_row(const ScaleJob& job) {
  const auto input_at = [&](int i) { return load_within<F>(job.input, i, job.width); };
  float factor = job.factor;
  if (job.norm != nullptr) {
    F squares = F::splat(0);
    for (int i = 0; i < job.width; i += kLanes) squares = fma(input_at(i), input_at(i), squares);
    factor /= std::sqrt(sum(squares) / static_cast<float>(job.width) + job.norm_epsilon);
  }
  for (int i = 0; i < job.width; i += kLanes) {
    F x = input_at(i) * F::splat(factor);
    if (job.norm != nullptr) x = x * F::load(job.norm + i);
    (job.accumulate ? F::load(job.output + i) + x : x).store(job.output + i);
  }
}

template <class F>
void layer_norm(const LayerNormJob& job) {
  const auto width = static_cast<float>(job.width);
  const F zero = F::splat(0);
  F total = zero;
  for (int i = 0; i < job.width; i += kLanes)
    total = total + load_within<F>(job.input, i, job.width);
  const F mean = F::splat(sum(total) / width);
  const auto centred_at = [&](int i) {
    const F x = F::load(job.input + i) - mean;
    return i + kLanes <= job.width ? x : keep_first(job.width - i, x, zero);
  };
  F squares = zero;
  for (int i = 0; i < job.width; i += kLanes) squares = fma(centred_at(i), centred_at(i), squares);
  const F factor = F::splat(1 / std::sqrt(sum(squares) / width + job.epsilon));
  for (int i = 0; i < job.width; i += kLanes) {
    const F bias = job.bias != nullptr ? F::load(job.bias + i) : zero;
    fma(centred_at(i) * factor, F::load(job.weights + i), bias).store(job.output + i);
  }
}

template <class F>
inline F activate(F x, Activation activation) {
  if (activation == Activation::identity) return x;
  if (activation == Activation::sigmoid) return sigmoid(x);
  return activation == Activation::silu ? silu(x) : gelu(x);
}

template <class F>
void gate_values(float* values, const float* gates, int count, Activation activation) {
  for (int i = 0; i < count; i += kLanes) {
    const F gate = activate(load_within<F>(gates, i, count), activation);
    (F::load(values + i) * gate).store(values + i);
  }
}

/// tanh(u) is twice the sigmoid of 2u, less 1.
template <class F>
void soft_cap(float* values, int count, float limit) {
  for (int i = 0; i < count; i += kLanes) {
    const F share = sigmoid(F::load(values + i) * F::splat(2 / limit));
    fma(share, F::splat(2 * limit), F::splat(-limit)).store(values + i);
  }
}

}  // namespace paceline::cpu
