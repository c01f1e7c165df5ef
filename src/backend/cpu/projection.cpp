#include "backend/cpu/projection.h"

#include "backend/cpu/matrix.h"

namespace paceline::cpu {
namespace {

/// About a microsecond of preparing, which is what handing a task to another thread costs.
constexpr int kBlocksPerTask = 256;

/// The rows that meet a panel in one task: enough to hide fetching it, few enough to stay in cache.
constexpr int kTilesPerTask = 16;

Epilogue epilogue_of(const Projection& projection) {
  if (!on_cpu(*projection.weights).gated()) {
    return projection.accumulate ? Epilogue::add : Epilogue::store;
  }
  return projection.gate == Gate::silu ? Epilogue::silu_gate : Epilogue::gelu_gate;
}

}  // namespace

ProjectionTasks::ProjectionTasks(const Projection& projection, int first_row,
                                 const Kernels& kernels, std::byte* tiles)
    : projection_(projection),
      first_row_(first_row),
      kernels_(&kernels),
      tiles_(tiles),
      tile_bytes_(tiles_bytes(*projection.weights, kTileRows)) {}

std::size_t ProjectionTasks::tiles_bytes(const Matrix& weights, int rows) {
  const CpuMatrix& matrix = on_cpu(weights);
  return divide_up(rows, kTileRows) * input_tile_bytes(matrix.type(), matrix.blocks());
}

void ProjectionTasks::prepare(int tile, int part, int parts) const {
  const CpuMatrix& matrix = on_cpu(*projection_.weights);
  const CpuRows& input = on_cpu(*projection_.input);
  const int row = tile * kTileRows;
  kernels_->of(matrix.type())
      .prepare({.rows = input.row(first_row_ + row),
                .stride = input.stride(),
                .count = std::min(kTileRows, projection_.rows - row),
                .width = matrix.inputs(),
                .norm = data_or_null(projection_.norm),
                .norm_epsilon = projection_.norm_epsilon,
                .first_block = matrix.blocks() * part / parts,
                .end_block = matrix.blocks() * (part + 1) / parts,
                .tile = tiles_ + tile * tile_bytes_});
}

int ProjectionTasks::groups() const { return divide_up(tiles(), kTilesPerTask); }

int ProjectionTasks::products() const { return groups() * on_cpu(*projection_.weights).panels(); }

void ProjectionTasks::multiply(int product) const {
  const CpuMatrix& matrix = on_cpu(*projection_.weights);
  const CpuRows& output = on_cpu(*projection_.output);
  const int group = product / matrix.panels();
  const int panel = product % matrix.panels();
  const auto [type, weights] = matrix.panel(panel);
  const int first_tile = tiles() * group / groups();
  const int row = first_tile * kTileRows;
  const int end_row = std::min(projection_.rows, tiles() * (group + 1) / groups() * kTileRows);
  const int first_output = panel * matrix.panel_outputs();
  const float* const bias = data_or_null(projection_.bias);
  kernels_->of(type).multiply({.tiles = tiles_ + first_tile * tile_bytes_,
                               .rows = end_row - row,
                               .blocks = matrix.blocks(),
                               .panel = weights,
                               .bias = bias == nullptr ? nullptr : bias + first_output,
                               .bias_step = matrix.gated() ? output.width() : kLanes,
                               .epilogue = epilogue_of(projection_),
                               .output = output.row(first_row_ + row) + first_output,
                               .output_stride = output.stride()});
}

void project(const Projection& projection, const Kernels& kernels, ThreadPool& threads,
             Scratch& scratch) {
  if (projection.rows == 0) return;
  const std::size_t bytes = ProjectionTasks::tiles_bytes(*projection.weights, projection.rows);
  const ProjectionTasks tasks(projection, 0, kernels, scratch.reserve<std::byte>(bytes));

  const int tile_blocks =
      std::min(projection.rows, kTileRows) * on_cpu(*projection.weights).blocks();
  const int parts =
      std::min(divide_up(threads.size(), tasks.tiles()), divide_up(tile_blocks, kBlocksPerTask));
  threads.run(tasks.tiles() * parts,
              [&](int task, int /*thread*/) { tasks.prepare(task / parts, task % parts, parts); });
  threads.run(tasks.products(), [&](int task, int /*thread*/) { tasks.multiply(task); });
}

}  // namespace paceline::cpu
