#pragma once

#include "backend/cpu/generic/heads.h"
#include "backend/cpu/generic/panel_product.h"
#include "backend/cpu/generic/scaling.h"

namespace paceline::cpu {

/// Attention of an encoder, in f32. The keys and values that the job's queries see are laid out as
/// panels, and then each tile of queries is scored, weighed and mixed. Every border is counted from
/// the sequence's start, so the sums are the same in any batch.
template <class F>
class TwoWayHead {
 public:
  static void attend(const TwoWayJob& job) {
    const TwoWayHead head(job);
    head.pack_keys_and_values();
    for (int first = job.first; first < job.end; first += kTileRows) {
      head.attend_tile(first, std::min(kTileRows, job.end - first));
    }
  }

 private:
  struct Range {
    int first;
    int end;
  };

  explicit TwoWayHead(const TwoWayJob& job)
      : job_(job),
        shape_{.size = job.head_size, .width = round_up(job.head_size, kPanelWidth)},
        packed_(seen_by(job.first, job.end)),
        tokens_(round_up(packed_.end - packed_.first, kPanelWidth)),
        keys_(job.scratch),
        values_(keys_ + tokens_ * shape_.width),
        scores_(values_ + tokens_ * shape_.width) {}

  /// The positions that some queries see, from the start of a panel.
  Range seen_by(int first, int end) const {
    return {std::max(first - job_.reach, 0) / kPanelWidth * kPanelWidth,
            std::min(end + job_.reach, job_.length)};
  }
  std::size_t scores_stride() const { return tokens_ + kLanes; }

  /// A query or a key after its norm and its rotation. It is made in `room` if it has either.
  const float* prepared(const float* heads, int position, const float* norm, float* room) const {
    const float* head = heads + position * job_.stride;
    if (norm == nullptr && job_.rotation.pairs == 0) return head;
    alignas(64) HeadBuffer normed;
    if (norm != nullptr) {
      scale_row<F>({head, job_.head_size, norm, job_.norm_epsilon, 1, false, normed});
      head = normed;
    }
    rotate<F>(head, {job_.rotation.values + position * job_.rotation_stride, job_.rotation.pairs},
              shape_, room);
    return room;
  }

  void pack_keys_and_values() const {
    const int size = job_.head_size;
    float* const last_panel = keys_ + (tokens_ - kPanelWidth) * size;
    for (int i = 0; i < kPanelWidth * size; i += kLanes) F::splat(0).store(last_panel + i);
    for (int token = 0; token < packed_.end - packed_.first; ++token) {
      const int position = packed_.first + token;
      alignas(64) HeadBuffer room;
      const float* const key = prepared(job_.keys, position, job_.key_norm, room);
      float* const column = keys_ + token / kPanelWidth * kPanelWidth * size + token % kPanelWidth;
      PACELINE_UNROLL
      for (int i = 0; i < size; ++i) column[i * kPanelWidth] = key[i];

      const float* const value = job_.values + position * job_.value_stride;
      for (int i = 0; i < shape_.width; i += kPanelWidth) {
        copy_padded<F>(value + i, size - i, kPanelWidth,
                       values_ + i * tokens_ + token * kPanelWidth);
      }
    }
  }

  static void multiply(const float* rows, std::size_t stride, int count, const float* panel,
                       int steps, float* sums, std::size_t sums_stride) {
    const auto* const terms = reinterpret_cast<const std::byte*>(panel);
    const PanelPart whole = {terms, terms};
    multiply_panel<F32Terms<F>>({.words = reinterpret_cast<const std::uint32_t*>(rows),
                                 .words_stride = stride,
                                 .parts = &whole,
                                 .part_steps = steps,
                                 .steps = steps,
                                 .ahead_step = 0,
                                 .sums = sums,
                                 .sums_stride = sums_stride},
                                count);
  }

  /// Turns one query's scores of the `seen` positions into weights, and returns their sum.
  float weigh(float* scores, int position, Range seen) const {
    const int count = round_up(seen.end - seen.first, kLanes);
    const int own_first = std::max(position - job_.reach, 0) - seen.first;
    const int own_end = std::min(position + job_.reach + 1, job_.length) - seen.first;
    const F unseen = F::splat(-kInfinity);
    F greatest = unseen;
    for (int i = 0; i < count; i += kLanes) {
      F x = F::load(scores + i);
      if (i < own_first || i + kLanes > own_end) {
        x = keep_first(std::clamp(own_first - i, 0, kLanes), unseen, x);
        x = keep_first(std::clamp(own_end - i, 0, kLanes), x, unseen);
        x.store(scores + i);
      }
      greatest = max(greatest, x);
    }
    const F top = F::splat(largest(greatest));
    const F sharpness = F::splat(job_.scale * std::numbers::log2e_v<float>);
    F total = F::splat(0);
    for (int i = 0; i < count; i += kLanes) {
      // Weights that small change nothing, and their products must not be subnormal, which is slow.
      const F exponent = max(F::splat(-64), (F::load(scores + i) - top) * sharpness);
      const F weight = unclamped_power_of_two<false>(exponent);
      weight.store(scores + i);
      total = total + weight;
    }
    return sum(total);
  }

  void attend_tile(int first, int count) const {
    constexpr int kQueryStride = kMaxHeadSize + kLanes;
    const int size = job_.head_size;
    alignas(64) float queries[kTileRows][kQueryStride];
    for (int row = 0; row < count; ++row) {
      const float* const query = prepared(job_.queries, first + row, job_.query_norm, queries[row]);
      if (query != queries[row]) copy_padded<F>(query, size, shape_.width, queries[row]);
    }

    const Range seen = seen_by(first, first + count);
    const int skipped = seen.first - packed_.first;
    const int tokens = seen.end - seen.first;
    for (int token = 0; token < tokens; token += kPanelWidth) {
      multiply(queries[0], kQueryStride, count, keys_ + (skipped + token) * size, size,
               scores_ + token, scores_stride());
    }
    float totals[kTileRows];
    for (int row = 0; row < count; ++row) {
      totals[row] = weigh(scores_ + row * scores_stride(), first + row, seen);
    }

    for (int i = 0; i < size; i += kPanelWidth) {
      alignas(64) float mixed[kTileRows][kPanelWidth];
      multiply(scores_, scores_stride(), count, values_ + i * tokens_ + skipped * kPanelWidth,
               tokens, mixed[0], kPanelWidth);
      for (int row = 0; row < count; ++row) {
        float* const output = job_.output + (first + row) * job_.output_stride + i;
        // Past the head's end lies another thread's work.
        float* const to = i + kPanelWidth <= size ? output : mixed[row];
        const F factor = F::splat(1 / totals[row]);
        (F::load(mixed[row]) * factor).store(to);
        (F::load(mixed[row] + kLanes) * factor).store(to + kLanes);
        if (to != output) std::copy_n(to, size - i, output);
      }
    }
  }

  const TwoWayJob& job_;
  HeadCache shape_;  ///< Only its sizes.
  Range packed_;
  std::ptrdiff_t tokens_;  ///< How many positions the panels have room for.
  float* keys_;            ///< Panels whose columns are tokens.
  float* values_;          ///< Panels whose terms are tokens.
  float* scores_;
};

}  // namespace paceline::cpu
