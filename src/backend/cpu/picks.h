#pragma once

#include <span>
#include <vector>

#include "backend/backend.h"

namespace paceline::cpu {

/// Picks with the lists that they point into.
class CpuPicks : public Picks {
 public:
  /// Makes room for a pick for each draw, and returns the number of the first.
  int append(std::span<const Draw> draws) {
    if (was_read_) picks_.clear();
    was_read_ = false;
    const std::size_t first = picks_.size();
    picks_.resize(first + draws.size());
    // Moving a vector leaves its elements where they are, so earlier picks' lists stay valid.
    if (lists_.size() < picks_.size()) lists_.resize(picks_.size());
    for (std::size_t i = 0; i < draws.size(); ++i) lists_[first + i].resize(draws[i].top_count);
    return static_cast<int>(first);
  }

  Pick& operator[](int pick) { return picks_[pick]; }
  const Pick& operator[](int pick) const { return picks_[pick]; }
  RankedToken* list(int pick) { return lists_[pick].data(); }

  std::span<const Pick> read() {
    if (was_read_) return {};
    was_read_ = true;
    return picks_;
  }

 private:
  std::vector<Pick> picks_;
  std::vector<std::vector<RankedToken>> lists_;
  bool was_read_ = false;
};

}  // namespace paceline::cpu
