#pragma once

#include <span>
#include <vector>

#include "backend/cpu/logit_scan.h"
#include "backend/sampling.h"

namespace paceline::cpu {

/// Answers one draw at a time, on one thread.
class alignas(64) Sampler {
 public:
  explicit Sampler(const Kernels& kernels) : scan_(kernels) {}

  /// `top` has room for `draw.top_count` tokens, and the pick's list points into it. A vector past
  /// the end of `logits` must be readable.
  Pick answer(std::span<const float> logits, const Draw& draw, RankedToken* top);

 private:
  /// Scans a copy of the logits, less `shift`, with the draw's edits.
  bool scan_edited(std::span<const float> logits, float shift, const Draw& draw);
  std::span<RankedToken> list_top(int count, RankedToken* top);
  TokenId sample(const Filter& filter, const NoiseKey& noise);
  /// Leaves in `candidates_` at least the tokens that hold `wanted` of the mass.
  void collect_mass(std::uint64_t wanted, float sharpness);
  float top_p_floor(std::uint64_t wanted, float sharpness);
  std::uint64_t mass_of(std::span<const Candidate> candidates, float sharpness) const;

  LogitScan scan_;
  std::vector<float> edited_;
  std::vector<Candidate> candidates_;
};

}  // namespace paceline::cpu
