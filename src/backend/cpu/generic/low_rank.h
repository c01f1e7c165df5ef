#pragma once

#include "backend/cpu/generic/vector_math.h"

// The second half of an adapter's product. An object of these kinds is one group of weights, which
// is loaded once and then meets every row.

namespace paceline::cpu {

template <class F>
struct FloatGroups {
  using Floats = F;
  using Inputs = float[kLanes];
  using Weights = FloatGroup;

  static void put_inputs(const float* values, int panel, std::byte* row) {
    std::memcpy(row + panel * kPanelVectors * sizeof(Inputs), values,
                kPanelVectors * sizeof(Inputs));
  }

  explicit FloatGroups(const Weights& weights) : group(weights) {}

  F add(F total, const Inputs& inputs) const {
    PACELINE_UNROLL
    for (int term = 0; term < kLanes; ++term) {
      total = fma(F::load(group.weights[term]), F::splat(inputs[term]), total);
    }
    return total;
  }

  const Weights& group;
};

template <class F, class Quads>
struct RoundedGroups {
  using Floats = F;
  using I = typename F::Int;
  using Inputs = RoundedTerms;
  using Weights = RoundedGroup;

  static void put_inputs(const float* values, int panel, std::byte* row) {
    for (int half = 0; half < kPanelVectors; ++half, values += kLanes) {
      Inputs& inputs = reinterpret_cast<Inputs*>(row)[panel * kPanelVectors + half];
      const float greatest = greatest_magnitude<F>(values, kLanes);
      const I bytes = quantise(F::load(values), quantising_factor<F>(greatest, kByteLimit));
      bytes.store_low_bytes(inputs.values);
      inputs.scale = greatest * (1 / kByteLimit);
      inputs.offset = -Inputs::kBias * static_cast<std::int16_t>(sum(bytes));
    }
  }

  explicit RoundedGroups(const Weights& weights)
      : steps{Quads(I::load(weights.codes[0])), Quads(I::load(weights.codes[1])),
              Quads(I::load(weights.codes[2])), Quads(I::load(weights.codes[3]))},
        scales(F::load(weights.scales)) {}

  F add(F total, const Inputs& inputs) const {
    I exact = Quads::start(inputs.offset);
    PACELINE_UNROLL
    for (int step = 0; step < kLanes / 4; ++step)
      exact = steps[step].dot(exact, inputs.values + 4 * step);
    return fma(to_floats(exact), scales * F::splat(inputs.scale), total);
  }

  Quads steps[kLanes / 4];
  F scales;
};

template <class Groups>
void add_groups(const LowRankJob& job) {
  using F = typename Groups::Floats;
  using Inputs = typename Groups::Inputs;
  const std::size_t stride = job.input_stride;
  for (int half = 0; half < kPanelVectors; ++half) {
    const LowRankJob::Half& own = job.halves[half];
    float* const first = job.sums[0] + half * kLanes;
    float* const end = first + job.rows * kPanelWidth;
    const F start = F::load(own.start);
    for (float* sums = first; own.groups == 0 && sums != end; sums += kPanelWidth)
      start.store(sums);
    for (int index = 0; index < own.groups; ++index) {
      const Groups group(reinterpret_cast<const typename Groups::Weights*>(own.weights)[index]);
      const std::byte* inputs = job.inputs + (own.first_group + index) * sizeof(Inputs);
      for (float* sums = first; sums != end; sums += kPanelWidth, inputs += stride) {
        const F total = index == 0 ? start : F::load(sums);
        group.add(total, *reinterpret_cast<const Inputs*>(inputs)).store(sums);
      }
    }
  }
}

}  // namespace paceline::cpu
