#include "backend/cpu/routing.h"

#include <algorithm>

#include "backend/cpu/buffers.h"
#include "backend/portable_math.h"

namespace paceline::cpu {
namespace {

/// Keeps the best so far in order. Only a higher merit moves ahead, so ties stay with the lowest
/// id, and a row of NaN still chooses distinct experts. `merits` has room for each chosen one's.
template <class Merit>
void choose(int experts, Merit merit_of, std::span<float> ids, float* merits) {
  const auto chosen = static_cast<int>(ids.size());
  for (int expert = 0; expert < experts; ++expert) {
    const float merit = merit_of(expert);
    int rank = std::min(expert, chosen);
    for (; rank > 0 && merit > merits[rank - 1]; --rank) {
      if (rank == chosen) continue;
      ids[rank] = ids[rank - 1];
      merits[rank] = merits[rank - 1];
    }
    if (rank == chosen) continue;
    ids[rank] = static_cast<float>(expert);
    merits[rank] = merit;
  }
}

void route_by_softmax(const Routing& routing, const float* scores, std::span<float> ids,
                      float* shares) {
  choose(
      routing.experts, [&](int expert) { return scores[expert]; }, ids, shares);
  const double best = shares[0];
  double total = 0;
  for (const float score : routing.normalised ? std::span<const float>(shares, ids.size())
                                              : std::span(scores, routing.experts)) {
    total += portable_exp(score - best);
  }
  std::ranges::sort(ids);
  for (const float id : ids) {
    *shares++ = static_cast<float>(portable_exp(scores[static_cast<int>(id)] - best) / total);
  }
}

void route_by_sigmoid(const Routing& routing, const float* scores, std::span<float> ids,
                      float* shares) {
  const float* const bias = data_or_null(routing.choice_bias);
  const auto share_of = [&](auto id) { return portable_sigmoid(scores[static_cast<int>(id)]); };
  const auto merit_of = [&](int expert) {
    return static_cast<float>(share_of(expert)) + (bias == nullptr ? 0 : bias[expert]);
  };
  choose(routing.experts, merit_of, ids, shares);
  std::ranges::sort(ids);
  double total = 1e-20;
  for (const float id : ids) total += share_of(id);
  for (const float id : ids) {
    *shares++ = static_cast<float>(share_of(id) / (routing.normalised ? total : 1));
  }
}

}  // namespace

void route(const Routing& routing, ThreadPool& threads) {
  const float* const scales = data_or_null(routing.expert_scales);
  threads.run(routing.rows, [&](int row, int /*thread*/) {
    const std::span<float> ids(on_cpu(*routing.routes).row(row), routing.chosen);
    float* const shares = ids.data() + routing.chosen;
    (routing.sigmoid ? route_by_sigmoid : route_by_softmax)(
        routing, on_cpu(*routing.scores).row(row), ids, shares);
    for (int choice = 0; choice < routing.chosen; ++choice) {
      shares[choice] *=
          scales == nullptr ? routing.scale : routing.scale * scales[static_cast<int>(ids[choice])];
    }
  });
}

}  // namespace paceline::cpu
