#include "scheduler/budget.h"

#include <algorithm>
#include <utility>

namespace paceline {
namespace {

bool is_decoding(const Track& track) {
  return !track.rests() && track.table.computed == track.known() - 1;
}

}  // namespace

RowAllowance::RowAllowance(const StepBudget& budget, std::span<Job* const> running)
    : left_(budget) {
  int most = std::min(budget.rows, budget.logit_rows);
  bool is_oldest = true;
  for (const Job* job : running) {
    for (const Track& track : job->tracks) {
      if (track.rests()) continue;
      // The oldest track always gets a row: the others may be waiting for its blocks.
      if (std::exchange(is_oldest, false) && !is_decoding(track)) --most;
      if (set_aside_ == most || !is_decoding(track)) continue;
      ++set_aside_;
      left_.seconds -= row_seconds(track.known());
    }
  }
  left_.rows -= set_aside_;
  left_.logit_rows -= set_aside_;
  if (set_aside_ == 0) left_.min_prompt_rows = left_.rows;
}

int RowAllowance::rows_for(const Track& track) const {
  if (is_set_aside(track)) return 1;
  const int first = track.table.computed;
  const int end = std::min(track.known(), track.logits_from + left_.logit_rows);
  const int rows = std::min(end - first, left_.rows);
  const double each = row_seconds(first + rows / 2);
  if (rows * each <= left_.seconds) return rows;
  const int in_time = left_.seconds > 0 ? static_cast<int>(left_.seconds / each) : 0;
  return std::min(rows, std::max(in_time, left_.min_prompt_rows));
}

void RowAllowance::spend(const Track& track, int rows) {
  if (is_set_aside(track)) {
    --set_aside_;
    return;
  }
  const int first = track.table.computed;
  left_.rows -= rows;
  left_.logit_rows -= std::max(first + rows - track.logits_from, 0);
  left_.seconds -= rows * row_seconds(first + rows / 2);
  left_.min_prompt_rows = std::max(left_.min_prompt_rows - rows, 0);
}

bool RowAllowance::has_room_for_prompts() const {
  return left_.rows > 0 && left_.logit_rows > 0 &&
         (left_.min_prompt_rows > 0 || left_.seconds >= row_seconds(0));
}

bool RowAllowance::is_set_aside(const Track& track) const {
  return set_aside_ > 0 && is_decoding(track);
}

double RowAllowance::row_seconds(int context) const {
  return left_.seconds_per_row + left_.seconds_per_attended * context;
}

}  // namespace paceline
