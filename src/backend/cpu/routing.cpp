#include "backend/cpu/routing.h"

#include <algorithm>

#include "backend/cpu/buffers.h"
#include "backend/portable_math.h"

namespace paceline::cpu {
namespace {

void route_row(std::span<const float> scores, bool normalised, std::span<float> ids,
               float* shares) {
  const auto chosen = static_cast<int>(ids.size());
  const auto score_of = [&](float id) { return scores[static_cast<std::size_t>(id)]; };
  // Keeps the best so far in order. Only a higher score moves ahead, so ties stay with the lowest
  // id, and a row of NaN still chooses distinct experts.
  for (int expert = 0; expert < std::ssize(scores); ++expert) {
    int rank = std::min(expert, chosen);
    for (; rank > 0 && scores[expert] > score_of(ids[rank - 1]); --rank) {
      if (rank < chosen) ids[rank] = ids[rank - 1];
    }
    if (rank < chosen) ids[rank] = static_cast<float>(expert);
  }

  const double best = score_of(ids.front());
  double total = 0;
  if (normalised) {
    for (const float id : ids) total += portable_exp(score_of(id) - best);
  } else {
    for (const float score : scores) total += portable_exp(score - best);
  }
  std::ranges::sort(ids);
  for (const float id : ids) {
    *shares++ = static_cast<float>(portable_exp(score_of(id) - best) / total);
  }
}

}  // namespace

void route(const Routing& routing, ThreadPool& threads) {
  const CpuRows& scores = on_cpu(*routing.scores);
  threads.run(routing.rows, [&](int row, int /*thread*/) {
    float* const routes = on_cpu(*routing.routes).row(row);
    route_row(std::span(scores.row(row), routing.experts), routing.normalised,
              std::span(routes, routing.chosen), routes + routing.chosen);
    const float* const scales = data_or_null(routing.expert_scales);
    for (int choice = 0; scales != nullptr && choice < routing.chosen; ++choice) {
      routes[routing.chosen + choice] *= scales[static_cast<int>(routes[choice])];
    }
  });
}

}  // namespace paceline::cpu
