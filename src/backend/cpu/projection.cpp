#include "backend/cpu/projection.h"

#include <utility>

#include "backend/cpu/low_rank.h"
#include "backend/cpu/matrix.h"
#include "backend/cpu/span_layout.h"

namespace paceline::cpu {
namespace {

constexpr int kProductsPerThread = 4;

Epilogue epilogue_of(const Projection& projection) {
  if (!on_cpu(*projection.weights).gated()) {
    if (projection.gate == Gate::squared_relu) return Epilogue::squared_relu;
    if (projection.gate == Gate::exact_gelu) return Epilogue::exact_gelu;
    return projection.accumulate ? Epilogue::add : Epilogue::store;
  }
  if (projection.gate == Gate::exact_gelu) return Epilogue::exact_gelu_gate;
  if (projection.gate == Gate::identity) return Epilogue::identity_gate;
  if (projection.gate == Gate::clamped) return Epilogue::clamped_gate;
  return projection.gate == Gate::silu ? Epilogue::silu_gate : Epilogue::gelu_gate;
}

const ProductKernels& kernels_of(const Matrix& weights, int rows) {
  return on_cpu(weights).kernels().for_rows(rows);
}

}  // namespace

ProjectionTasks::ProjectionTasks(const Projection& projection, int first_row, std::byte* tiles)
    : projection_(projection),
      first_row_(first_row),
      tiles_(tiles),
      tile_rows_(kernels_of(*projection.weights, projection.rows).tile_rows),
      tile_bytes_(tiles_bytes(*projection.weights, projection.rows) / this->tiles()),
      groups_(divide_up(projection.rows, kProductRows)) {}

std::size_t ProjectionTasks::tiles_bytes(const Matrix& weights, int rows) {
  const ProductKernels& kernels = kernels_of(weights, rows);
  return divide_up(rows, kernels.tile_rows) * kernels.tile_bytes(on_cpu(weights).blocks());
}

void ProjectionTasks::prepare(int tile, int part, int parts) const {
  const CpuMatrix& matrix = on_cpu(*projection_.weights);
  const CpuRows& input = on_cpu(*projection_.input);
  const int row = tile * tile_rows_;
  const auto border = [&](int index) {
    const int spans = divide_up(matrix.blocks(), kSpanBlocks);
    return std::min(matrix.blocks(), spans * index / parts * kSpanBlocks);
  };
  kernels_of(matrix, projection_.rows)
      .prepare({.rows = input.row(first_row_ + row) + input_column_,
                .stride = input.stride(),
                .count = std::min(tile_rows_, projection_.rows - row),
                .width = matrix.inputs(),
                .norm = data_or_null(projection_.norm),
                .norm_epsilon = projection_.norm_epsilon,
                .first_block = border(part),
                .end_block = border(part + 1),
                .tile = tiles_ + tile * tile_bytes_});
}

void ProjectionTasks::share_among(int threads) {
  const int wanted = divide_up(kProductsPerThread * threads, on_cpu(*projection_.weights).panels());
  // Each group fetches the panel again, which takes two tiles' work to hide.
  groups_ = std::max(groups_, std::min(wanted, tiles() / 2));
}

int ProjectionTasks::products() const { return groups_ * on_cpu(*projection_.weights).panels(); }

void ProjectionTasks::multiply(int product, const LowRankRows* adapted) const {
  const CpuMatrix& matrix = on_cpu(*projection_.weights);
  const CpuRows& output = on_cpu(*projection_.output);
  const int group = product / matrix.panels();
  const int panel = product % matrix.panels();
  const int first_tile = tiles() * group / groups_;
  const int row = first_tile * tile_rows_;
  const int end_row = std::min(projection_.rows, tiles() * (group + 1) / groups_ * tile_rows_);
  const int first_output = panel * matrix.panel_outputs();
  const float* const bias = data_or_null(projection_.bias);
  ProductJob job{.tiles = tiles_ + first_tile * tile_bytes_,
                 .rows = end_row - row,
                 .blocks = matrix.blocks(),
                 .bias = bias == nullptr ? nullptr : bias + projection_.first_bias + first_output,
                 .bias_step = matrix.gated() ? output.width() : kLanes,
                 .epilogue = epilogue_of(projection_),
                 .output = output.row(first_row_ + row) + output_column_ + first_output,
                 .output_stride = output.stride()};
  const auto multiply_by = [&](int index) {
    ProductJob own = job;
    own.panel = matrix.panel(index).weights;
    alignas(64) float row_biases[kProductRows][kPanelWidth];
    if (adapted != nullptr) adapted->widen(index, row, own, row_biases);
    matrix.panel(index).kernels->for_rows(projection_.rows).multiply(own);
  };
  if (!matrix.is_paired()) return multiply_by(panel);
  job.bias_step = kLanes;
  const Epilogue gate = std::exchange(job.epilogue, Epilogue::store);
  multiply_by(2 * panel);
  if (bias != nullptr) job.bias += output.width();
  job.epilogue = gate;
  job.gates_in_output = true;
  multiply_by(2 * panel + 1);
}

void project(const Projection& projection, ThreadPool& threads, Scratch& scratch,
             LowRankRows& adapted) {
  if (projection.rows == 0) return;
  const std::size_t bytes = ProjectionTasks::tiles_bytes(*projection.weights, projection.rows);
  auto* const tiles = scratch.reserve<std::byte>(bytes);
  ProjectionTasks tasks(projection, 0, tiles);
  tasks.share_among(threads.size());

  const int tile_blocks =
      std::min(projection.rows, tasks.tile_rows()) * on_cpu(*projection.weights).blocks();
  const int parts =
      std::min(divide_up(threads.size(), tasks.tiles()), divide_up(tile_blocks, kBlocksPerTask));
  threads.run(tasks.tiles() * parts,
              [&](int task, int /*thread*/) { tasks.prepare(task / parts, task % parts, parts); });
  const bool has_adapters = !projection.low_ranks.empty();
  if (has_adapters) adapted.narrow(projection, tiles, threads);
  threads.run(tasks.products(), [&](int task, int /*thread*/) {
    tasks.multiply(task, has_adapters ? &adapted : nullptr);
  });
}

}  // namespace paceline::cpu
