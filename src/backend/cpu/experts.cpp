#include "backend/cpu/experts.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "backend/cpu/matrix.h"

namespace paceline::cpu {

void ExpertMixer::mix(const ExpertMix& mix) {
  if (mix.rows == 0) return;
  const int chosen = on_cpu(*mix.routes).width() / 2;
  assign_places(mix, chosen);
  lone_tiles_.assign(mix.rows, {});

  project_all(*mix.gate_up,
              {.input = mix.routed,
               .norm = mix.norm,
               .norm_epsilon = mix.norm_epsilon,
               .output = mix.gated,
               .bias = mix.gate_up_bias,
               .gate = mix.gate},
              mix.input);
  project_all(*mix.down, {.input = mix.gated, .output = mix.routed, .bias = mix.down_bias},
              nullptr);

  const CpuRows& output = on_cpu(*mix.output);
  threads_.run(mix.rows, [&](int row, int /*thread*/) {
    const float* const shares = on_cpu(*mix.routes).row(row) + chosen;
    for (int choice = 0; choice < chosen; ++choice) {
      kernels_.scale({.input = on_cpu(*mix.routed).row(places_[row * chosen + choice]),
                      .width = output.width(),
                      .factor = shares[choice],
                      .accumulate = mix.accumulate || choice > 0,
                      .output = output.row(row)});
    }
  });
}

void ExpertMixer::assign_places(const ExpertMix& mix, int chosen) {
  const int choices = mix.rows * chosen;
  const auto expert_of = [&](int choice) {
    return static_cast<int>(on_cpu(*mix.routes).row(choice / chosen)[choice % chosen]);
  };
  ends_.assign(mix.down->size(), 0);
  for (int choice = 0; choice < choices; ++choice) ++ends_[expert_of(choice)];
  // Each end starts at its expert's first place, and moves on as the places are taken.
  std::exclusive_scan(ends_.begin(), ends_.end(), ends_.begin(), 0);
  places_.resize(choices);
  row_at_place_.resize(choices);
  for (int choice = 0; choice < choices; ++choice) {
    places_[choice] = ends_[expert_of(choice)]++;
    row_at_place_[places_[choice]] = choice / chosen;
  }
}

void ExpertMixer::project_all(const Bank& experts, Projection projection, const Rows* gather) {
  const auto places_of = [&](std::size_t id) { return ends_[id] - (id > 0 ? ends_[id - 1] : 0); };
  const auto bytes_of = [&](std::size_t id) -> std::size_t {
    return places_of(id) == 0 ? 0 : ProjectionTasks::tiles_bytes(*experts[id], places_of(id));
  };
  std::size_t bytes = 0;
  for (std::size_t id = 0; id < experts.size(); ++id) bytes += bytes_of(id);
  auto* memory = tiles_.reserve<std::byte>(bytes);

  groups_.clear();
  groups_.reserve(experts.size());
  int tiles = 0;
  int products = 0;
  int rounded_rows = 0;
  for (std::size_t id = 0; id < experts.size(); ++id) {
    if (places_of(id) == 0) continue;
    projection.weights = experts[id].get();
    projection.rows = places_of(id);
    if (projection.bias != nullptr)
      projection.first_bias =
          static_cast<int>(on_cpu(*projection.bias).size() / experts.size() * id);
    const int first_place = ends_[id] - projection.rows;
    std::byte* const own = std::exchange(memory, memory + bytes_of(id));
    std::byte* const tile = gather != nullptr && projection.rows == 1
                                ? tile_for(row_at_place_[first_place], *experts[id], own)
                                : own;
    const ProjectionTasks tasks(projection, first_place, tile);
    groups_.push_back({first_place, projection.rows, tiles, products, tasks});
    products += tasks.products();
    if (tile != own) continue;
    tiles += tasks.tiles();
    rounded_rows += projection.rows;
  }

  const int parts =
      std::min(tiles, divide_up(rounded_rows * on_cpu(*experts.front()).blocks(), kBlocksPerTask));
  const auto border = [&](std::int64_t part) { return static_cast<int>(tiles * part / parts); };
  threads_.run(parts, [&](int part, int /*thread*/) {
    for (int tile = border(part); tile < border(part + 1); ++tile)
      prepare(tile, on_cpu(*projection.input), gather);
  });
  threads_.run(products, [&](int task, int /*thread*/) {
    const Group& group = group_of(task, &Group::first_product);
    group.tasks.multiply(task - group.first_product);
  });
}

std::byte* ExpertMixer::tile_for(int row, const Matrix& expert, std::byte* own) {
  LoneTile& earlier = lone_tiles_[row];
  const MatrixKernels* const format = &on_cpu(expert).kernels();
  if (earlier.format != format) earlier = {format, own};
  return earlier.tile;
}

void ExpertMixer::prepare(int index, const CpuRows& input, const Rows* gather) const {
  const Group& group = group_of(index, &Group::first_tile);
  const int tile = index - group.first_tile;
  const int rows = group.tasks.tile_rows();
  const int end = std::min(group.places, (tile + 1) * rows);
  for (int i = tile * rows; gather != nullptr && i < end; ++i) {
    const int place = group.first_place + i;
    std::copy_n(on_cpu(*gather).row(row_at_place_[place]), input.stride(), input.row(place));
  }
  group.tasks.prepare(tile);
}

const ExpertMixer::Group& ExpertMixer::group_of(int task, int Group::*first) const {
  return *std::prev(std::ranges::upper_bound(groups_, task, {}, first));
}

}  // namespace paceline::cpu
