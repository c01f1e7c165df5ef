#include "backend/cpu/experts.h"

#include <algorithm>
#include <numeric>

#include "backend/portable_math.h"

namespace paceline::cpu {

void ExpertMixer::mix(const ExpertMix& mix) {
  if (mix.rows == 0) return;
  const std::size_t chosen = mix.chosen;
  choices_.resize(mix.rows * chosen);
  const auto choices_of = [&](int row) {
    return std::span(choices_).subspan(row * chosen, chosen);
  };
  threads_.run(mix.rows, [&](int row, int /*thread*/) { choose(mix, row, choices_of(row)); });
  assign_places(mix);

  project_all(mix.experts, &Expert::gate_up,
              {.input = mix.routed,
               .norm = mix.norm,
               .norm_epsilon = mix.norm_epsilon,
               .output = mix.gated,
               .gate = mix.gate},
              mix.input);
  project_all(mix.experts, &Expert::down, {.input = mix.gated, .output = mix.routed}, nullptr);

  const CpuRows& output = on_cpu(*mix.output);
  threads_.run(mix.rows, [&](int row, int /*thread*/) {
    for (const Choice& choice : choices_of(row)) {
      kernels_.scale({.input = on_cpu(*mix.routed).row(choice.place),
                      .width = output.width(),
                      .factor = choice.share,
                      .accumulate = true,
                      .output = output.row(row)});
    }
  });
}

void ExpertMixer::choose(const ExpertMix& mix, int row, std::span<Choice> choices) {
  const std::span<const float> scores(on_cpu(*mix.scores).row(row), mix.experts.size());
  // Keeps the best so far in order. Only a higher score moves ahead, so ties stay with the lowest
  // id, and a row of NaN still chooses distinct experts.
  for (int expert = 0; expert < std::ssize(scores); ++expert) {
    int rank = std::min(expert, mix.chosen);
    for (; rank > 0 && scores[expert] > scores[choices[rank - 1].expert]; --rank) {
      if (rank < mix.chosen) choices[rank] = choices[rank - 1];
    }
    if (rank < mix.chosen) choices[rank].expert = expert;
  }

  const double best = scores[choices.front().expert];
  double total = 0;
  if (mix.normalised) {
    for (const Choice& choice : choices) total += portable_exp(scores[choice.expert] - best);
  } else {
    for (const float score : scores) total += portable_exp(score - best);
  }
  for (Choice& choice : choices) {
    choice.share = static_cast<float>(portable_exp(scores[choice.expert] - best) / total);
  }
  std::ranges::sort(choices, {}, &Choice::expert);
}

void ExpertMixer::assign_places(const ExpertMix& mix) {
  ends_.assign(mix.experts.size(), 0);
  for (const Choice& choice : choices_) ++ends_[choice.expert];
  // Each end starts at its expert's first place, and moves on as the places are taken.
  std::exclusive_scan(ends_.begin(), ends_.end(), ends_.begin(), 0);
  row_at_place_.resize(choices_.size());
  for (int i = 0; i < std::ssize(choices_); ++i) {
    choices_[i].place = ends_[choices_[i].expert]++;
    row_at_place_[choices_[i].place] = i / mix.chosen;
  }
}

void ExpertMixer::project_all(std::span<const Expert> experts,
                              std::unique_ptr<Matrix> Expert::*matrix, Projection projection,
                              const Rows* gather) {
  const auto places_of = [&](std::size_t id) { return ends_[id] - (id > 0 ? ends_[id - 1] : 0); };
  const auto bytes_of = [&](std::size_t id) -> std::size_t {
    return places_of(id) == 0 ? 0
                              : ProjectionTasks::tiles_bytes(*(experts[id].*matrix), places_of(id));
  };
  std::size_t bytes = 0;
  for (std::size_t id = 0; id < experts.size(); ++id) bytes += bytes_of(id);
  auto* memory = tiles_.reserve<std::byte>(bytes);

  groups_.clear();
  groups_.reserve(experts.size());
  int tiles = 0;
  int products = 0;
  for (std::size_t id = 0; id < experts.size(); ++id) {
    if (places_of(id) == 0) continue;
    projection.weights = (experts[id].*matrix).get();
    projection.rows = places_of(id);
    const int first_place = ends_[id] - projection.rows;
    const ProjectionTasks tasks(projection, first_place, memory);
    groups_.push_back({first_place, projection.rows, tiles, products, tasks});
    memory += bytes_of(id);
    tiles += tasks.tiles();
    products += tasks.products();
  }

  threads_.run(tiles, [&](int task, int /*thread*/) {
    const Group& group = group_of(task, &Group::first_tile);
    const int tile = task - group.first_tile;
    const CpuRows& input = on_cpu(*projection.input);
    const int end = std::min(group.places, (tile + 1) * kTileRows);
    for (int i = tile * kTileRows; gather != nullptr && i < end; ++i) {
      const int place = group.first_place + i;
      std::copy_n(on_cpu(*gather).row(row_at_place_[place]), input.stride(), input.row(place));
    }
    group.tasks.prepare(tile);
  });
  threads_.run(products, [&](int task, int /*thread*/) {
    const Group& group = group_of(task, &Group::first_product);
    group.tasks.multiply(task - group.first_product);
  });
}

const ExpertMixer::Group& ExpertMixer::group_of(int task, int Group::*first) const {
  return *std::prev(std::ranges::upper_bound(groups_, task, {}, first));
}

}  // namespace paceline::cpu
