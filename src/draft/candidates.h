#pragma once

#include <vector>

#include "draft/drafter.h"

namespace paceline {

struct Candidate {
  TokenId token = 0;
  float probability = 0;
};

/// Turns a drafter's likeliest tokens, best first, into the chances that the sequence will draw
/// them `depth` tokens after its next one, best first.
///
/// A draw is the best of logit / temperature + noise, and the noise is known beforehand. So a
/// drafter that is near the target's distribution can name the very token, even at temperature 1.
void foresee_draw(std::vector<Candidate>& candidates, const SequenceView& sequence, int depth);

}  // namespace paceline
