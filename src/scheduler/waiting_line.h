#pragma once

#include <cstdint>
#include <deque>

#include "scheduler/job.h"

namespace paceline {

/// The jobs that have not started, in the order in which they should.
///
/// The line goes in rounds, and a party has one job in each. A newcomer joins the next round, so it
/// stands behind everyone who came alone, and behind only two of a call's many prompts.
class WaitingLine {
 public:
  void join(Job& job);
  /// For a job that has had to give up its seat.
  void rejoin_at_front(Job& job);
  /// Does nothing if the job is not in the line.
  void leave(const Job& job);

  const std::deque<Job*>& jobs() const { return jobs_; }
  int size() const { return static_cast<int>(jobs_.size()); }

 private:
  std::uint64_t first_round() const { return jobs_.empty() ? 0 : jobs_.front()->round; }
  std::deque<Job*>::iterator place_of(const Job& job);

  std::deque<Job*> jobs_;  ///< By round, and then by arrival.
};

}  // namespace paceline
