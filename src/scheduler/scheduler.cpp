#include "scheduler/scheduler.h"

#include <algorithm>
#include <iterator>

namespace paceline {
namespace {

/// A chat's next turn repeats this one up to the header of the reply, which is at most this long.
constexpr int kReplyHeaderTokens = 16;
/// How many of the waiting prompts a new one is compared with.
constexpr std::ptrdiff_t kComparedPrompts = 64;

template <class Jobs>
bool erase_job(Jobs& jobs, const Job& job) {
  const auto found = std::ranges::lower_bound(jobs, job.arrival, {}, &Job::arrival);
  if (found == jobs.end() || *found != &job) return false;
  jobs.erase(found);
  return true;
}

}  // namespace

void Scheduler::add(Job& job) {
  job.arrival = arrivals_++;
  if (!cache_.layout().is_flat()) set_landmarks(job.tracks.front());
  waiting_.push_back(&job);
}

// Marks the prompt's end, and where it parts from the earlier prompt that it shares the most with.
void Scheduler::set_landmarks(Track& prompt) {
  prompt.table.landmarks.add(prompt.known() - kReplyHeaderTokens);
  prompt.table.landmarks.add(prompt.known() - 1);

  Track* nearest = nullptr;
  int longest = 0;
  const auto compare = [&](Job* job) {
    if (job->past_prompt || job->tracks.front().table.tenant != prompt.table.tenant) return;
    const std::span<const TokenId> theirs = job->tracks.front().reusable();
    const auto common = std::ranges::mismatch(theirs, prompt.reusable()).in1 - theirs.begin();
    if (common / kBlockTokens <= longest / kBlockTokens) return;
    longest = static_cast<int>(common);
    nearest = &job->tracks.front();
  };
  std::ranges::for_each(running_, compare);
  std::for_each(waiting_.end() - std::min(std::ssize(waiting_), kComparedPrompts), waiting_.end(),
                compare);
  if (nearest != nullptr) nearest->table.landmarks.add(longest);
}

void Scheduler::remove(Job& job) {
  if (!erase_job(running_, job)) erase_job(waiting_, job);
  for (Track& track : job.tracks) cache_.release(track.table);
}

const Plan& Scheduler::plan(const StepBudget& budget) {
  plan_.chunks.clear();
  plan_.rows_were_short = false;
  plan_.preemptions = 0;
  plan_.exhausted = nullptr;
  claims_.clear();
  most_rows_ = budget.rows;
  promised_ = 0;
  victim_ = static_cast<int>(running_.size()) - 1;

  RowAllowance allowance(budget, running_);
  for (int rank = 0; rank < std::ssize(running_) || admit(allowance); ++rank) {
    if (plan_job(rank, allowance)) continue;
    // The pool is full, and every younger job has given up all that it had.
    if (rank == 0 && running_[0]->lockstep) {
      plan_.exhausted = running_[0];
      plan_.chunks.clear();
    }
    break;
  }
  return plan_;
}

// Starts the first waiting job, if its whole prompt fits beside those of the running jobs.
bool Scheduler::admit(const RowAllowance& allowance) {
  if (waiting_.empty() || std::ssize(running_) >= max_running_) return false;
  if (!allowance.has_room_for_prompts()) {
    plan_.rows_were_short = true;
    return false;
  }
  if (!running_.empty() && !fits_whole(waiting_.front()->tracks.front())) return false;
  running_.push_back(waiting_.front());
  waiting_.pop_front();
  return true;
}

bool Scheduler::fits_whole(const Track& track) const {
  return promised_ + cache_.bytes_to_reach(track.table, track.known(), most_rows_) <=
         cache_.available() + cache_.bytes_in_common(track.table.tenant, track.reusable());
}

// Returns false if a track could not get its blocks.
bool Scheduler::plan_job(int rank, RowAllowance& allowance) {
  Job& job = *running_[rank];
  bool is_oldest = rank == 0;
  for (int index = 0; index < std::ssize(job.tracks); ++index) {
    Track& track = job.tracks[index];
    if (track.rests()) continue;
    // A track that has lost everything would only lose it again if it started without room.
    const bool waits = !is_oldest && track.table.empty() && !fits_whole(track);
    int end = waits ? 0 : chunk_end(job, track, allowance);
    const int begin = track.table.computed;

    // Alone, the oldest always has room for one more block, since its windows slide on.
    while (end > begin && !make_room(rank, index, end)) {
      end = (end - 1) / kBlockTokens * kBlockTokens;
      if (!is_oldest || end <= begin) return false;
    }
    if (end > begin) {
      cache_.reserve(track.table, end);
      allowance.spend(track, end - begin);
      plan_.chunks.push_back({.job = &job,
                              .track = index,
                              .begin = begin,
                              .end = end,
                              .logit_rows = std::max(end - track.logits_from, 0),
                              .completes = end == track.known()});
      job.preempted = false;
      job.prompt_reached = std::max(job.prompt_reached, end);
      job.past_prompt |= end == track.known();
    }
    if (end < track.known()) {
      plan_.rows_were_short = true;
      promised_ += cache_.bytes_to_reach(track.table, track.known(), most_rows_);
    }
    is_oldest &= job.lockstep;
  }
  return true;
}

// Takes what the prefix cache has, and returns how far the track may get in this step.
int Scheduler::chunk_end(Job& job, Track& track, const RowAllowance& allowance) {
  BlockTable& table = track.table;
  const int before = std::max(table.computed, job.prompt_reached);
  const PrefixMatch match = cache_.adopt(table, track.reusable());
  if (!job.past_prompt && table.computed > before) {
    job.cached_tokens += table.computed - before;
    job.prompt_reached = table.computed;
  }
  const int rows = allowance.rows_for(track);
  if (rows <= 0 || !claim(match)) return table.computed;
  // Two prompts have parted there, so a third is likely to.
  if (match.last_block) table.landmarks.add(match.length);
  return cache_.stop_before(table, table.computed + rows);
}

// A track waits if an older one is heading for the same block in this step, and then adopts it.
// That is how requests that arrive together share a prefix, and how preempted beams come to share
// again.
bool Scheduler::claim(const PrefixMatch& match) {
  const std::optional<std::uint64_t> goals[] = {match.last_block, match.next_block};
  for (const auto& goal : goals) {
    if (goal && std::ranges::find(claims_, *goal) != claims_.end()) return false;
  }
  for (const auto& goal : goals) {
    if (goal) claims_.push_back(*goal);
  }
  return true;
}

bool Scheduler::make_room(int rank, int track, int length) {
  Job& job = *running_[rank];
  while (cache_.bytes_needed(job.tracks[track].table, length) > cache_.available()) {
    if (victim_ > rank) {
      if (!preempt(*running_[victim_], running_[victim_]->tracks)) --victim_;
    } else if (job.lockstep || !preempt(job, std::span(job.tracks).subspan(track + 1))) {
      return false;
    }
  }
  return true;
}

// Shrinks the longest of `tracks`. Returns false if they hold nothing.
bool Scheduler::preempt(Job& job, std::span<Track> tracks) {
  const auto longest =
      std::ranges::max_element(tracks, {}, [](const Track& t) { return t.table.capacity(); });
  if (longest == tracks.end() || longest->table.empty()) return false;
  cache_.shrink(longest->table);
  job.emptied |= !cache_.layout().is_flat();
  if (!job.preempted) ++plan_.preemptions;
  job.preempted = true;
  return true;
}

}  // namespace paceline
