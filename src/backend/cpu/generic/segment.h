#pragma once

#include "backend/cpu/generic/heads.h"
#include "backend/cpu/generic/panel_product.h"

namespace paceline::cpu {

/// The attention of one tile of queries to one segment: score, softmax, mix.
///
/// The positions that every query sees go through the tile together. Each query then adds the rest
/// of its own, one by one and in order, wherever they are stored. Its sums are the same as if it
/// had been alone, with all its ancestors cached.
///
/// With a window, the blocks that lie before every query's are skipped, and the other positions
/// before a query's own get a weight of exactly 0.
template <class Format>
class Segment {
 public:
  static void mix(const SegmentJob& job, Mixture& mixture) { Segment(job).run(mixture); }

 private:
  using F = typename Format::Floats;
  using I = typename F::Int;
  using Sum = typename Format::Sum;
  static constexpr int kPack = Format::kPack;
  static constexpr int kBlockSteps = kBlockTokens / kPack;
  static constexpr std::size_t kValuePanelBytes = kBlockSteps * kStepBytes<Format>;

  // NOLINTNEXTLINE(*-member-init): the arrays are large, and are written before they are read.
  explicit Segment(const SegmentJob& job)
      : job_(job),
        queries_(*job.queries),
        cache_(job.cache),
        blocks_(job.blocks + std::min(job.start, job.known) / kBlockTokens),
        known_(within(job.known)),
        shortest_(*std::min_element(queries_.lengths, queries_.lengths + queries_.count)),
        skipped_(std::min(known_, within(shortest_ - job.window)) / kBlockTokens * kBlockTokens) {}

  /// How many of the sequence's first `length` positions lie in this segment.
  int within(int length) const { return std::clamp(length - job_.start, 0, kSegmentTokens); }

  /// The part of the segment that a query sees.
  int first_seen(int query) const { return within(queries_.lengths[query] - job_.window); }
  int end_seen(int query) const { return within(queries_.lengths[query]); }

  Slot slot_at(int query, int position) const {
    if (position >= known_) return queries_.guesses[query][job_.start + position - job_.known];
    return blocks_[position / kBlockTokens] * kBlockTokens + position % kBlockTokens;
  }

  void run(Mixture& mixture) {
    const int longest = *std::max_element(queries_.lengths, queries_.lengths + queries_.count);
    score_known(std::min(known_, within(longest)));
    if (within(longest) > known_) score_guesses();

    F::splat(0).store(mixture.maxima);
    F::splat(0).store(mixture.sums);
    for (int query = 0; query < queries_.count; ++query) {
      if (first_seen(query) < end_seen(query)) softmax(query, mixture);
    }
    for (int query = 0; Format::kQuantised && query < queries_.count; ++query) {
      if (first_seen(query) < end_seen(query)) quantise_weights(query);
    }

    const int shared = std::min(known_, within(shortest_)) / kPack * kPack;
    mix_shared(shared, mixture);
    for (int query = 0; query < queries_.count; ++query) {
      if (first_seen(query) == end_seen(query)) continue;
      float* const values = mixture.values[query];
      if (spoiled_before_window(query, values)) {
        std::fill_n(values, cache_.width, 0.0F);
        mix_own(query, first_seen(query), values);
      } else {
        mix_own(query, std::max(shared, first_seen(query)), values);
      }
    }
  }

  /// A weight of 0 leaves a sum as it is, unless the value that it meets is infinite or NaN.
  bool spoiled_before_window(int query, const float* values) const {
    return !Format::kQuantised && first_seen(query) > 0 &&
           !(greatest_magnitude<F>(values, cache_.width) < kInfinity);
  }

  void score_block(BlockId block, const std::byte* ahead, float* scores, std::size_t stride) const {
    const PanelPart keys = {cache_.keys(block), ahead};
    multiply_panel<Format>({.words = queries_.words[0],
                            .words_stride = kMaxHeadSize,
                            .parts = &keys,
                            .part_steps = cache_.width / kPack,
                            .steps = cache_.width / kPack,
                            .ahead_step = kStepBytes<Format>,
                            .sums = scores,
                            .sums_stride = stride},
                           queries_.count);
  }

  void score_known(int count) {
    for (int first = skipped_; first < count; first += kBlockTokens) {
      const BlockId block = blocks_[first / kBlockTokens];
      const std::byte* const ahead = job_.ahead[first / kBlockTokens];
      if constexpr (Format::kQuantised) {
        for (std::size_t i = 0; i < sizeof(KvScales); i += 64)
          prefetch(ahead, 2 * cache_.keys_bytes + i);
        std::memcpy(key_scales_ + first, cache_.scales(block).keys, sizeof(KvScales::keys));
        std::memcpy(value_scales_ + first, cache_.scales(block).values, sizeof(KvScales::values));
      }
      score_block(block, ahead, scores_[0] + first, kSegmentTokens);
    }
  }

  /// Scores the scratch blocks whole, and moves each ancestor's score to its position.
  void score_guesses() {
    alignas(64) float scores[kTileRows][kBlockTokens];
    BlockId scored = -1;
    for (int query = 0; query < queries_.count; ++query) {
      for (int position = known_; position < end_seen(query); ++position) {
        const Slot slot = slot_at(query, position);
        if (slot / kBlockTokens != scored) {
          scored = slot / kBlockTokens;
          score_block(scored, cache_.values(scored), scores[0], kBlockTokens);
        }
        std::memcpy(&scores_[query][position], &scores[query][slot % kBlockTokens], sizeof(float));
      }
    }
  }

  void gather_guess_scales(int query) {
    for (int position = known_; position < end_seen(query); ++position) {
      const Slot slot = slot_at(query, position);
      const KvScales& scales = cache_.scales(slot / kBlockTokens);
      key_scales_[position] = scales.keys[slot % kBlockTokens];
      value_scales_[position] = scales.values[slot % kBlockTokens];
    }
  }

  /// Turns a query's products into weights, in place.
  void softmax(int query, Mixture& mixture) {
    if constexpr (Format::kQuantised) gather_guess_scales(query);
    const int begin = skipped_;
    const int first = first_seen(query);
    const int end = end_seen(query);
    float* const scores = scores_[query];

    // Unseen lanes may hold anything, NaN too, so they are replaced and never multiplied.
    const auto seen_or = [&](int i, F x, float unseen) {
      if (i < first) x = keep_first(std::min(first - i, kLanes), F::splat(unseen), x);
      return end - i < kLanes ? keep_first(end - i, x, F::splat(unseen)) : x;
    };
    const F scale = F::splat(queries_.scales[query]);
    F greatest = F::splat(-kInfinity);
    for (int i = begin; i < end; i += kLanes) {
      F x = F::load(scores + i);
      if constexpr (Format::kQuantised) x = to_floats(as_bits(x)) * F::load(key_scales_ + i);
      x = seen_or(i, x * scale, -kInfinity);
      x.store(scores + i);
      greatest = max(greatest, x);
    }
    mixture.maxima[query] = largest(greatest);

    const F shift = F::splat(mixture.maxima[query]);
    F total = F::splat(0);
    I heaviest = I::splat(0);
    for (int i = begin; i < end; i += kLanes) {
      const F exponent = max(F::splat(-127), F::load(scores + i) - shift);
      F weights = unclamped_power_of_two<Format::kQuantised>(exponent);
      total = total + weights;
      if constexpr (Format::kQuantised) {
        weights = seen_or(i, weights * F::load(value_scales_ + i), 0);
        heaviest = max(heaviest, as_bits(weights));
      }
      weights.store(scores + i);
    }
    mixture.sums[query] = sum(total);
    heaviest_[query] = std::bit_cast<float>(largest(heaviest));
  }

  void quantise_weights(int query) {
    float* const weights = scores_[query];
    const F factor = quantising_factor<F>(heaviest_[query], kWordLimit);
    for (int i = skipped_, end = end_seen(query); i < end; i += kLanes) {
      quantise(F::load(weights + i), factor).store_low_halves(weights + i / 2);
    }
  }

  void mix_shared(int count, Mixture& mixture) const {
    const int first_block = skipped_ / kBlockTokens;
    for (int panel = 0; panel < cache_.width / kPanelWidth; ++panel) {
      const std::size_t offset = panel * kValuePanelBytes;
      PanelPart parts[kSegmentTokens / kBlockTokens];
      for (int b = first_block; b * kBlockTokens < count; ++b) {
        parts[b] = {cache_.values(blocks_[b]) + offset, job_.ahead[b] + cache_.keys_bytes + offset};
      }
      multiply_panel<Format>(
          {.words = reinterpret_cast<const std::uint32_t*>(scores_[0]) + skipped_ / kPack,
           .words_stride = kSegmentTokens,
           .parts = parts + first_block,
           .part_steps = kBlockSteps,
           .steps = (count - skipped_) / kPack,
           .ahead_step = kStepBytes<Format>,
           .sums = mixture.values[0] + panel * kPanelWidth,
           .sums_stride = kMaxHeadSize},
          queries_.count);
    }
  }

  void mix_own(int query, int first, float* values) const {
    const int count = end_seen(query);
    for (int position = first; position < count; ++position) {
      const Slot slot = slot_at(query, position);
      const int token = slot % kBlockTokens;
      auto word = static_cast<std::uint32_t>(word_at(scores_[query] + position / kPack));
      if constexpr (Format::kQuantised) {
        // The token that shares this one's step gets a weight of 0.
        word = (word >> 16 * (position % 2) & 0xffff) << 16 * (token % 2);
      }
      const I weight = I::splat(static_cast<std::int32_t>(word));
      const std::byte* const step =
          cache_.values(slot / kBlockTokens) + token / kPack * kStepBytes<Format>;
      for (int v = 0; v < cache_.width / kLanes; ++v) {
        const auto terms =
            Format::load(step + v / 2 * kValuePanelBytes + v % 2 * kVectorBytes<Format>);
        float* const total = values + v * kLanes;
        Format::multiply_add(Sum::load(total), terms, weight).store(total);
      }
    }
    if constexpr (Format::kQuantised) {
      const F scale = F::splat(heaviest_[query] * (1 / kWordLimit));
      for (int i = 0, width = cache_.width; i < width; i += kLanes) {
        (to_floats(I::load(values + i)) * scale).store(values + i);
      }
    }
  }

  alignas(64) float scores_[kTileRows][kSegmentTokens];
  float key_scales_[kSegmentTokens];
  float value_scales_[kSegmentTokens];
  float heaviest_[kTileRows];  ///< Each query's greatest weight.
  const SegmentJob& job_;
  const QueryTile& queries_;
  const HeadCache& cache_;
  const BlockId* blocks_;  ///< From the segment's first.
  int known_;              ///< Positions of the segment that lie in `blocks_`.
  int shortest_;
  int skipped_;  ///< Positions, in whole blocks, that lie before every query's window.
};

template <class F>
void merge_mixtures(Mixture& total, const Mixture& next, int count, int width) {
  const F greatest = max(F::load(total.maxima), F::load(next.maxima));
  alignas(64) float old_factors[kLanes];
  alignas(64) float new_factors[kLanes];
  power_of_two(F::load(total.maxima) - greatest).store(old_factors);
  power_of_two(F::load(next.maxima) - greatest).store(new_factors);

  for (int query = 0; query < count; ++query) {
    if (next.sums[query] == 0) continue;
    if (total.sums[query] == 0) {
      total.maxima[query] = next.maxima[query];
      total.sums[query] = next.sums[query];
      std::copy_n(next.values[query], width, total.values[query]);
      continue;
    }
    total.maxima[query] = std::max(total.maxima[query], next.maxima[query]);
    total.sums[query] =
        total.sums[query] * old_factors[query] + next.sums[query] * new_factors[query];
    for (int i = 0; i < width; i += kLanes) {
      float* const values = total.values[query] + i;
      fma(F::load(next.values[query] + i), F::splat(new_factors[query]),
          F::load(values) * F::splat(old_factors[query]))
          .store(values);
    }
  }
}

}  // namespace paceline::cpu
