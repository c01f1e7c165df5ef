#include "backend/cpu/projection.h"

#include "backend/cpu/matrix.h"

namespace paceline::cpu {
namespace {

/// About a microsecond of preparing, which is what handing a task to another thread costs.
constexpr int kBlocksPerTask = 256;

/// The rows that meet a panel in one task: enough to hide fetching it, few enough to stay in cache.
constexpr int kTilesPerTask = 16;

void prepare_rows(const Projection& projection, const MatrixKernels& kernels, ThreadPool& threads,
                  std::byte* tiles) {
  const CpuMatrix& matrix = on_cpu(*projection.weights);
  const CpuRows& input = on_cpu(*projection.input);
  const int blocks = matrix.blocks();
  const int tile_count = divide_up(projection.rows, kTileRows);
  const int parts =
      std::min(divide_up(threads.size(), tile_count),
               divide_up(std::min(projection.rows, kTileRows) * blocks, kBlocksPerTask));

  threads.run(tile_count * parts, [&](int task, int /*thread*/) {
    const int tile = task / parts;
    const int part = task % parts;
    const int first_row = tile * kTileRows;
    kernels.prepare({.rows = input.row(first_row),
                     .stride = input.stride(),
                     .count = std::min(kTileRows, projection.rows - first_row),
                     .width = matrix.inputs(),
                     .norm = projection.norm != nullptr ? on_cpu(*projection.norm).data() : nullptr,
                     .norm_epsilon = projection.norm_epsilon,
                     .first_block = blocks * part / parts,
                     .end_block = blocks * (part + 1) / parts,
                     .tile = tiles + tile * input_tile_bytes(matrix.type(), blocks)});
  });
}

}  // namespace

void project(const Projection& projection, const Kernels& kernels, ThreadPool& threads,
             Scratch& scratch) {
  if (projection.rows == 0) return;
  const CpuMatrix& matrix = on_cpu(*projection.weights);
  const CpuRows& output = on_cpu(*projection.output);

  const int tile_count = divide_up(projection.rows, kTileRows);
  const std::size_t tile_bytes = input_tile_bytes(matrix.type(), matrix.blocks());
  auto* const tiles = scratch.reserve<std::byte>(tile_count * tile_bytes);
  prepare_rows(projection, kernels.of(matrix.type()), threads, tiles);

  Epilogue epilogue = projection.accumulate ? Epilogue::add : Epilogue::store;
  if (matrix.gated()) epilogue = Epilogue::gate;
  const int panels = matrix.panels();
  const int groups = divide_up(tile_count, kTilesPerTask);

  threads.run(groups * panels, [&](int task, int /*thread*/) {
    const int group = task / panels;
    const int panel = task % panels;
    const auto [type, weights] = matrix.panel(panel);
    const int first_tile = tile_count * group / groups;
    const int first_row = first_tile * kTileRows;
    const int end_row = std::min(projection.rows, tile_count * (group + 1) / groups * kTileRows);
    const int first_output = panel * matrix.panel_outputs();
    kernels.of(type).multiply({.tiles = tiles + first_tile * tile_bytes,
                               .rows = end_row - first_row,
                               .blocks = matrix.blocks(),
                               .panel = weights,
                               .epilogue = epilogue,
                               .output = output.row(first_row) + first_output,
                               .output_stride = output.stride()});
  });
}

}  // namespace paceline::cpu
