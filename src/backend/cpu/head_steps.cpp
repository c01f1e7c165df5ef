#include "backend/cpu/head_steps.h"

#include <algorithm>

#include "backend/cpu/projection.h"

namespace paceline::cpu {
namespace {

int column_of(const HeadColumns& columns, int head) { return columns.first + head * columns.step; }

}  // namespace

void norm_heads(const HeadNorm& norm, const Kernels& kernels, ThreadPool& threads,
                Scratch& scratch) {
  // The kernel writes whole vectors, which would reach into the next head.
  const std::size_t stride = round_up(norm.width, kLanes);
  float* const buffers = scratch.reserve<float>(stride * threads.size());
  const float* const weights = data_or_null(norm.norm);
  threads.run(norm.rows, [&](int row, int thread) {
    float* const buffer = buffers + thread * stride;
    for (int head = 0; head < norm.heads; ++head) {
      kernels.scale({.input = on_cpu(*norm.input.rows).row(row) + column_of(norm.input, head),
                     .width = norm.width,
                     .norm = weights == nullptr ? nullptr : weights + head * norm.width,
                     .norm_epsilon = norm.norm_epsilon,
                     .factor = 1,
                     .output = buffer});
      std::copy_n(buffer, norm.width,
                  on_cpu(*norm.output.rows).row(row) + column_of(norm.output, head));
    }
  });
}

/// A head's matrix is small, so one task does all of it, and needs no barrier midway.
void project_heads(const HeadProjection& projection, ThreadPool& threads, Scratch& scratch) {
  if (projection.rows == 0) return;
  const Bank& bank = *projection.weights;
  const std::size_t bytes = ProjectionTasks::tiles_bytes(*bank.front(), projection.rows);
  auto* const tiles = scratch.reserve<std::byte>(bytes * threads.size());
  threads.run(static_cast<int>(bank.size()), [&](int head, int thread) {
    ProjectionTasks tasks({.input = projection.input.rows,
                           .weights = bank[head].get(),
                           .output = projection.output.rows,
                           .rows = projection.rows},
                          0, tiles + thread * bytes);
    tasks.shift_columns(column_of(projection.input, head), column_of(projection.output, head));
    for (int tile = 0; tile < tasks.tiles(); ++tile) tasks.prepare(tile);
    for (int product = 0; product < tasks.products(); ++product) tasks.multiply(product);
  });
}

}  // namespace paceline::cpu
