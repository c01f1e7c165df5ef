#pragma once

#include <limits>

#include "scheduler/job.h"

namespace paceline {

/// What one step may spend.
struct StepBudget {
  int rows = 0;
  int logit_rows = 0;

  /// While any track is decoding, prompts get only the rows that fit in this time,
  double seconds = std::numeric_limits<double>::infinity();
  int min_prompt_rows = 1;  ///< but at least these.
  double seconds_per_row = 0;
  double seconds_per_attended = 0;  ///< A row's further cost for each token of its context.
};

/// Shares out a step's budget. Tracks that lack only their last token are served before any prompt,
/// so that streams keep flowing.
class RowAllowance {
 public:
  RowAllowance(const StepBudget& budget, std::span<Job* const> running);

  /// How many of the track's uncomputed tokens fit.
  int rows_for(const Track& track) const;
  void spend(const Track& track, int rows);
  bool has_room_for_prompts() const;

 private:
  bool is_set_aside(const Track& track) const;
  double row_seconds(int context) const;

  StepBudget left_;  ///< For prompts.
  int set_aside_ = 0;
};

}  // namespace paceline
