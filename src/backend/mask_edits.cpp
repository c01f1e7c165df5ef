#include "backend/mask_edits.h"

#include <algorithm>
#include <limits>

namespace paceline {

std::span<const Draw> MaskEdits::restate(std::span<const Draw> draws, int vocabulary) {
  draws_.assign(draws.begin(), draws.end());
  edits_.resize(std::max(edits_.size(), draws.size()));
  for (std::size_t index = 0; index < draws.size(); ++index) {
    Draw& draw = draws_[index];
    if (draw.allowed.empty()) continue;
    std::vector<LogitEdit>& edits = edits_[index];
    edits.clear();
    for (const LogitEdit& edit : draw.edits) {
      if (draw.allows(edit.token)) edits.push_back(edit);
    }
    for (TokenId token = 0; token < vocabulary; ++token) {
      if (draw.allows(token)) continue;
      edits.push_back({.token = token, .penalty = std::numeric_limits<float>::infinity()});
    }
    draw.edits = edits;
    draw.allowed = {};
  }
  return draws_;
}

}  // namespace paceline
