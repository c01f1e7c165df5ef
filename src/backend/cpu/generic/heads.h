#pragma once

#include "backend/cpu/generic/hadamard.h"
#include "backend/cpu/generic/panel_formats.h"

// One head on its way into attention, and out of it.

namespace paceline::cpu {

/// The greatest 16-bit integer, which queries and softmax weights are scaled to at q8.
inline constexpr float kWordLimit = 32767;

/// Room for a head, and for a vector that starts at its last element.
using HeadBuffer = float[kMaxHeadSize + kLanes];

/// Copies `size` floats and adds zeros up to `width`, in whole vectors.
template <class F>
inline void copy_padded(const float* from, int size, int width, float* to) {
  for (int i = 0; i < width; i += kLanes) {
    const F zero = F::splat(0);
    (i < size ? keep_first(std::min(size - i, kLanes), F::load(from + i), zero) : zero)
        .store(to + i);
  }
}

/// Writes the rotated head, padded with zeros. Reads up to a vector past both sources.
template <class F>
inline void rotate(const float* head, Rotation rotation, const HeadCache& cache, float* to) {
  const auto [angles, half] = rotation;
  for (int i = 0; i < half; i += kLanes) {
    (F::load(head + i) * F::load(angles + i) -
     F::load(head + half + i) * F::load(angles + half + i))
        .store(to + i);
  }
  for (int i = 0; i < half; i += kLanes) {
    (F::load(head + half + i) * F::load(angles + i) +
     F::load(head + i) * F::load(angles + half + i))
        .store(to + half + i);
  }
  copy_padded<F>(head + 2 * half, cache.size - 2 * half, cache.width - 2 * half, to + 2 * half);
}

/// Rounds a padded head to the cache's type. Returns its scale.
template <class Format>
inline float narrow_head(float* head, const HeadCache& cache, typename Format::Element* to) {
  using F = typename Format::Floats;
  if constexpr (Format::kQuantised) {
    spread_outliers<F>(head, cache.width);
    const float greatest = greatest_magnitude<F>(head, cache.width);
    const F factor = quantising_factor<F>(greatest, 127);
    for (int i = 0; i < cache.width; i += kLanes) {
      quantise(F::load(head + i), factor).store_low_bytes(to + i);
    }
    return greatest / 127;
  } else {
    for (int i = 0; i < cache.width; i += kLanes) Format::narrow(F::load(head + i), to + i);
    return 1;
  }
}

template <class Format>
void store_head(const float* key, const float* value, Rotation rotation, const HeadCache& cache,
                Slot slot) {
  using Element = typename Format::Element;
  constexpr int kPack = Format::kPack;
  const BlockId block = slot / kBlockTokens;
  const int token = slot % kBlockTokens;
  const int width = cache.width;
  alignas(64) HeadBuffer head;
  alignas(64) Element narrowed[kMaxHeadSize];

  rotate<typename Format::Floats>(key, rotation, cache, head);
  const float key_scale = narrow_head<Format>(head, cache, narrowed);
  auto* const keys = reinterpret_cast<Element*>(cache.keys(block));
  for (int i = 0; i < width; i += kPack) {
    std::memcpy(keys + HeadCache::key_index(token, i, kPack), narrowed + i,
                kPack * sizeof(Element));
  }

  copy_padded<typename Format::Floats>(value, cache.size, width, head);
  const float value_scale = narrow_head<Format>(head, cache, narrowed);
  auto* const values = reinterpret_cast<Element*>(cache.values(block));
  for (int first = 0; first < width; first += kPanelWidth) {
    Element* const step = values + HeadCache::value_index(token, first, kPack);
    PACELINE_UNROLL
    for (int i = 0; i < kPanelWidth; ++i) step[i * kPack] = narrowed[first + i];
  }

  if constexpr (Format::kQuantised) {
    cache.scales(block).keys[token] = key_scale;
    cache.scales(block).values[token] = value_scale;
  }
}

template <class Format>
void add_query(const float* query, Rotation rotation, float scale, const HeadCache& cache,
               QueryTile& tile) {
  using F = typename Format::Floats;
  alignas(64) HeadBuffer head;
  rotate<F>(query, rotation, cache, head);
  std::uint32_t* const words = tile.words[tile.count];
  scale *= std::numbers::log2e_v<float>;

  if constexpr (Format::kQuantised) {
    spread_outliers<F>(head, cache.width);
    const float greatest = greatest_magnitude<F>(head, cache.width);
    const F factor = quantising_factor<F>(greatest, kWordLimit);
    for (int i = 0; i < cache.width; i += kLanes) {
      quantise(F::load(head + i), factor).store_low_halves(words + i / 2);
    }
    scale *= greatest / (kWordLimit * static_cast<float>(spread_growth(cache.width)));
  } else {
    for (int i = 0; i < cache.width; i += kLanes) F::load(head + i).store(words + i);
  }
  tile.scales[tile.count++] = scale;
}

template <class Format>
void finish_head(const Mixture& total, int query, const float* sink, const HeadCache& cache,
                 float* output) {
  using F = typename Format::Floats;
  const int growth = Format::kQuantised ? spread_growth(cache.width) : 1;
  F weight = F::splat(total.sums[query]);
  if (sink != nullptr) {
    const float exponent = *sink * std::numbers::log2e_v<float> - total.maxima[query];
    weight = weight + power_of_two(F::splat(exponent));
  }
  const F factor = F::splat(1) / (weight * F::splat(static_cast<float>(growth)));
  alignas(64) HeadBuffer head;
  for (int i = 0; i < cache.width; i += kLanes) {
    (F::load(total.values[query] + i) * factor).store(head + i);
  }
  if constexpr (Format::kQuantised) spread_outliers<F>(head, cache.width);
  std::copy_n(head, cache.size, output);
}

}  // namespace paceline::cpu
