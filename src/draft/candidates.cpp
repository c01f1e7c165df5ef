#include "draft/candidates.h"

#include <algorithm>
#include <cmath>

namespace paceline {
namespace {

/// Hotter than this, the weights would overflow and say nothing.
constexpr double kHottest = 4;

/// Drops what the filter would, as far as these few tokens tell. Returns whether it dropped any.
bool apply_filter(std::vector<Candidate>& candidates, const Filter& filter) {
  const std::size_t given = candidates.size();
  if (filter.top_k > 0) candidates.resize(std::min<std::size_t>(given, filter.top_k));
  const float best = candidates.front().probability;
  const auto share = [&](const Candidate& candidate) {
    return std::pow(candidate.probability / best, 1 / filter.temperature);
  };
  float total = 0;
  for (const Candidate& candidate : candidates) total += share(candidate);
  float mass = 0;
  std::size_t kept = 0;
  while (kept < candidates.size() && mass < filter.top_p * total &&
         share(candidates[kept]) >= filter.min_p) {
    mass += share(candidates[kept++]);
  }
  candidates.resize(kept);
  return kept < given;
}

}  // namespace

void foresee_draw(std::vector<Candidate>& candidates, const SequenceView& sequence, int depth) {
  if (sequence.filter.temperature == 0 || candidates.empty()) return;
  double unlisted = 1;
  for (const Candidate& candidate : candidates) unlisted -= candidate.probability;
  if (sequence.filter.top_k > 0 || sequence.filter.top_p < 1 || sequence.filter.min_p > 0) {
    if (apply_filter(candidates, sequence.filter)) unlisted = 0;
  }

  NoiseKey key = sequence.noise;
  key.position += depth;
  const std::uint64_t stream = noise_stream(key);
  const double temperature = std::min<double>(sequence.filter.temperature, kHottest);
  // The softmax of logprob + temperature * noise, which allows for logprobs that are a nat off.
  // Among the many unlisted tokens some are sure to be lucky, so they count for more than their
  // mass.
  double total = std::max(0.0, unlisted) * (1 + 3 * temperature) + 1e-30;
  const auto weight = [&](const Candidate& candidate) {
    const double uniform = (noise_bits(stream, candidate.token) + 0.5) * 0x1p-32;
    return candidate.probability * std::pow(-std::log(uniform), -temperature);
  };
  for (const Candidate& candidate : candidates) total += weight(candidate);
  for (Candidate& candidate : candidates)
    candidate.probability = static_cast<float>(weight(candidate) / total);
  std::ranges::sort(candidates, std::greater{}, &Candidate::probability);
}

}  // namespace paceline
