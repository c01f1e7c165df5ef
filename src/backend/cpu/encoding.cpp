#include "backend/cpu/encoding.h"

#include <cassert>

namespace paceline::cpu {
namespace {

/// Each task packs the keys that it sees, which this many queries make worth while.
constexpr int kStretchQueries = 512;

static_assert(TwoWayAttention::kLargestHead <= kMaxHeadSize);

}  // namespace

void Encoding::layer_norm(const LayerNorming& norming) {
  const CpuRows& input = on_cpu(*norming.input);
  threads_.run(divide_up(norming.rows, kTileRows), [&](int tile, int /*thread*/) {
    for (int row = tile * kTileRows; row < std::min(norming.rows, (tile + 1) * kTileRows); ++row) {
      kernels_.layer_norm({.input = input.row(row),
                           .width = input.width(),
                           .weights = data_or_null(norming.weights),
                           .bias = data_or_null(norming.bias),
                           .epsilon = norming.epsilon,
                           .output = on_cpu(*norming.output).row(row)});
    }
  });
}

void Encoding::attend(const Batch& batch, const TwoWayAttention& attention) {
  stretches_.clear();
  int longest = 0;
  for (const Batch::Sequence& sequence : batch.sequences()) {
    assert(sequence.computed == 0 && sequence.draft_rows == 0);
    longest = std::max(longest, sequence.known_rows);
    for (int first = 0; first < sequence.known_rows; first += kStretchQueries) {
      stretches_.push_back({&sequence, first});
    }
  }
  const int size = attention.head_size;
  const std::size_t own_floats = TwoWayJob::scratch_floats(longest, size);
  auto* const scratch = scratch_.reserve<float>(own_floats * threads_.size());
  const CpuRows& heads = on_cpu(*attention.heads);
  const int keys_end = attention.query_heads + attention.kv_heads;
  const CpuRows& values = attention.values != nullptr ? on_cpu(*attention.values) : heads;
  const int first_value = attention.values != nullptr ? 0 : keys_end;
  const CpuRows& output = on_cpu(*attention.output);
  const CpuRows* const angles =
      attention.rotations != nullptr ? &on_cpu(*attention.rotations) : nullptr;

  // Tasks go head by head, so that each thread's share has sequences of every length.
  const auto stretches = static_cast<int>(stretches_.size());
  threads_.run(attention.query_heads * stretches, [&](int task, int thread) {
    const auto [sequence, first] = stretches_[task % stretches];
    const int head = task / stretches;
    const int kv_head = head / (attention.query_heads / attention.kv_heads);
    const int length = sequence->known_rows;
    const float* const row = heads.row(sequence->first_row);
    kernels_.attend_both_ways(
        {.queries = row + head * size,
         .keys = row + (attention.query_heads + kv_head) * size,
         .stride = heads.stride(),
         .values = values.row(sequence->first_row) + (first_value + kv_head) * size,
         .value_stride = values.stride(),
         .head_size = size,
         .rotation = angles != nullptr
                         ? Rotation{angles->row(sequence->first_row), angles->width() / 2}
                         : Rotation{},
         .rotation_stride = angles != nullptr ? angles->stride() : 0,
         .query_norm = data_or_null(attention.query_norm),
         .key_norm = data_or_null(attention.key_norm),
         .norm_epsilon = attention.norm_epsilon,
         .scale = attention.scale,
         .length = length,
         .reach = attention.reach > 0 ? std::min(attention.reach, length) : length,
         .first = first,
         .end = std::min(first + kStretchQueries, length),
         .scratch = scratch + thread * own_floats,
         .output = output.row(sequence->first_row) + head * size,
         .output_stride = output.stride()});
  });
}

}  // namespace paceline::cpu
