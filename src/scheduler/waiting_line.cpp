#include "scheduler/waiting_line.h"

#include <algorithm>
#include <utility>

namespace paceline {

void WaitingLine::join(Job& job) {
  job.round = first_round() + 1;
  if (job.call != 0) {
    const auto latest = std::find_if(jobs_.rbegin(), jobs_.rend(),
                                     [&](const Job* other) { return other->call == job.call; });
    if (latest != jobs_.rend()) job.round = (*latest)->round + 1;
  }
  jobs_.insert(place_of(job), &job);
}

void WaitingLine::rejoin_at_front(Job& job) {
  job.round = first_round();
  jobs_.insert(place_of(job), &job);
}

void WaitingLine::leave(const Job& job) {
  const auto place = place_of(job);
  if (place != jobs_.end() && *place == &job) jobs_.erase(place);
}

std::deque<Job*>::iterator WaitingLine::place_of(const Job& job) {
  const auto order = [](const Job* one) { return std::pair(one->round, one->arrival); };
  return std::ranges::lower_bound(jobs_, order(&job), {}, order);
}

}  // namespace paceline
