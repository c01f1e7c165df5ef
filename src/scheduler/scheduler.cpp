#include "scheduler/scheduler.h"

#include <algorithm>
#include <iterator>

namespace paceline {
namespace {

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
  waiting_.push_back(&job);
}

void Scheduler::remove(Job& job) {
  if (!erase_job(running_, job)) erase_job(waiting_, job);
  for (Track& track : job.tracks) cache_.release(track.table);
}

const Plan& Scheduler::plan(const StepBudget& budget) {
  plan_.chunks.clear();
  plan_.copies.clear();
  plan_.rows_were_short = false;
  plan_.preemptions = 0;
  plan_.exhausted = nullptr;
  claims_.clear();
  promised_blocks_ = 0;
  victim_ = static_cast<int>(running_.size()) - 1;

  RowAllowance allowance(budget, running_);
  for (int rank = 0; rank < std::ssize(running_) || admit(allowance); ++rank) {
    if (plan_job(rank, allowance)) continue;
    // The pool is full, and every younger job has given up all that it had.
    if (rank == 0 && running_[0]->lockstep) {
      plan_.exhausted = running_[0];
      plan_.chunks.clear();
      plan_.copies.clear();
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
  const Track& prompt = waiting_.front()->tracks.front();
  const int needed = cache_.blocks_needed(prompt.table, prompt.known()) -
                     cache_.blocks_in_common(prompt.table.tenant, prompt.reusable());
  if (!running_.empty() && needed > cache_.available() - promised_blocks_) return false;
  running_.push_back(waiting_.front());
  waiting_.pop_front();
  return true;
}

// Returns false if a track could not get its blocks.
bool Scheduler::plan_job(int rank, RowAllowance& allowance) {
  Job& job = *running_[rank];
  for (int index = 0; index < std::ssize(job.tracks); ++index) {
    Track& track = job.tracks[index];
    if (track.rests()) continue;
    reuse_prefix(job, track);

    const int begin = track.table.computed;
    const int rows = allowance.rows_for(track);
    const int end = rows > 0 && claim_next_block(track) ? begin + rows : begin;
    if (end > begin) {
      if (!make_room(rank, index, end)) return false;
      cache_.reserve(track.table, end, plan_.copies);
      allowance.spend(track, rows);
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
      promised_blocks_ += cache_.blocks_needed(track.table, track.known());
    }
  }
  return true;
}

void Scheduler::reuse_prefix(Job& job, Track& track) {
  const int before = std::max(track.table.computed, job.prompt_reached);
  cache_.adopt(track.table, track.reusable());
  if (job.past_prompt || track.table.computed <= before) return;
  job.cached_tokens += track.table.computed - before;
  job.prompt_reached = track.table.computed;
}

// A track whose next block is already being computed in this step waits, and then adopts it. That
// is how requests that arrive together share a prefix, and how preempted beams come to share again.
bool Scheduler::claim_next_block(const Track& track) {
  const auto hash = KvCache::next_block_hash(track.table, track.reusable());
  if (!hash) return true;
  if (std::ranges::find(claims_, *hash) != claims_.end()) return false;
  claims_.push_back(*hash);
  return true;
}

bool Scheduler::make_room(int rank, int track, int length) {
  Job& job = *running_[rank];
  while (cache_.blocks_needed(job.tracks[track].table, length) > cache_.available()) {
    if (victim_ > rank) {
      if (!preempt(*running_[victim_], running_[victim_]->tracks)) --victim_;
    } else if (job.lockstep || !preempt(job, std::span(job.tracks).subspan(track + 1))) {
      return false;
    }
  }
  return true;
}

// Takes one block from the end of the longest of `tracks`. Returns false if they hold none.
bool Scheduler::preempt(Job& job, std::span<Track> tracks) {
  const auto longest =
      std::ranges::max_element(tracks, {}, [](const Track& t) { return t.table.capacity(); });
  if (longest == tracks.end() || longest->table.blocks.empty()) return false;
  cache_.drop_last_block(longest->table);
  if (!job.preempted) ++plan_.preemptions;
  job.preempted = true;
  return true;
}

}  // namespace paceline
