#include "scheduler/scheduler.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/vectors.h"

namespace paceline {
namespace {

/// A chat's next turn repeats this one up to the header of the reply, which is at most this long.
constexpr int kReplyHeaderTokens = 16;
/// How many of the waiting prompts a new one is compared with.
constexpr int kComparedPrompts = 64;
// A plan's search for a job that can start gives up after this many, or this many that are blocked.
constexpr int kMostLookedAt = 256;
constexpr std::size_t kMostBlocked = 64;

bool wants_rows(const Track& track) { return !track.rests(); }

}  // namespace

void Scheduler::add(Job& job) {
  job.arrival = arrivals_++;
  if (!cache_.layout().is_flat()) set_landmarks(job.tracks.front());
  waiting_.join(job);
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
  const auto last_in_line = waiting_.jobs().rbegin();
  std::for_each(last_in_line, last_in_line + std::min(waiting_.size(), kComparedPrompts), compare);
  if (nearest != nullptr) nearest->table.landmarks.add(longest);
}

void Scheduler::remove(Job& job) {
  waiting_.leave(job);
  stop_running(job);
  for (Track& track : job.tracks) cache_.release(track.table);
}

void Scheduler::preempt_all() {
  for (Job* job : running_) preempt_whole(*job);
}

const Plan& Scheduler::plan(const StepBudget& budget) {
  plan_.chunks.clear();
  plan_ = {.chunks = std::move(plan_.chunks)};
  wants_.clear();
  blocked_.clear();
  most_rows_ = budget.rows;
  promised_ = 0;
  ++plans_;
  try {
    for (Job* job : running_) ask(*job);
    admit();
    place(share_rows(budget, wants_));
  } catch (const std::exception&) {
    plan_.failed = in_hand_;
    plan_.failure = std::current_exception();
    std::erase_if(plan_.chunks, [&](const Chunk& chunk) { return chunk.job == in_hand_; });
  }
  in_hand_ = nullptr;
  return plan_;
}

// Lists what a running job's tracks want, once they have taken what the prefix cache has.
void Scheduler::ask(Job& job) {
  in_hand_ = &job;
  bool is_blocked = false;
  for (int index = 0; index < std::ssize(job.tracks); ++index) {
    Track& track = job.tracks[index];
    if (track.rests()) continue;
    Want want{.job = &job, .track = index, .party = job.party(), .last_served = job.last_served};
    // A track that has lost everything would only lose it again if it started without room.
    if (track.table.empty() && !is_oldest(want) && !fits_whole(track)) {
      is_blocked = true;
      continue;
    }
    const std::optional<PrefixMatch> match = adopt(job, track);
    promised_ += cache_.bytes_to_reach(track.table, track.known(), most_rows_);
    if (!match) continue;
    want.match = *match;
    want.begin = track.table.computed;
    want.stop = cache_.stop_before(track.table, track.known());
    want.logits_from = track.logits_from;
    want.known = track.known();
    wants_.push_back(want);
  }
  if (is_blocked) {
    blocked_.push_back(&job);
    plan_.rows_were_short = true;
  } else {
    job.passed = 0;
  }
}

// Starts each waiting job that can have a seat, and whose whole prompt fits beside those of the
// running jobs. One that fits may pass those that do not, until they have been passed enough.
void Scheduler::admit() {
  const auto has_waited_enough = [](const Job* job) { return job->passed >= kMostPasses; };
  for (int index = 0; index < std::min(waiting_.size(), kMostLookedAt); ++index) {
    if (std::ssize(running_) >= max_running_ && seats_.empty()) return;
    Job& job = *waiting_.jobs()[index];
    const auto is_sibling = [&](const Job* other) { return other->party() == job.party(); };
    if (!can_seat(job) || std::ranges::any_of(blocked_, is_sibling)) continue;
    if (blocked_.size() >= kMostBlocked || std::ranges::any_of(blocked_, has_waited_enough)) return;

    in_hand_ = &job;
    if (!running_.empty() && !fits_whole(*std::ranges::find_if(job.tracks, wants_rows))) {
      blocked_.push_back(&job);
      continue;
    }
    for (Job* passed : blocked_) ++passed->passed;
    const int waiting = waiting_.size();
    seat(job);
    ask(job);
    if (waiting_.size() < waiting) --index;  // The line has moved up.
  }
}

// With no seat free, a party may take one from a call that would still have as many as it.
bool Scheduler::can_seat(const Job& job) const {
  if (std::ssize(running_) < max_running_) return true;
  const auto own = seats_.find(job.call);
  const int least = (own == seats_.end() ? 0 : own->second) + 2;
  return std::ranges::any_of(seats_, [&](const auto& call) { return call.second >= least; });
}

void Scheduler::seat(Job& job) {
  if (std::ssize(running_) >= max_running_) {
    const auto largest = std::ranges::max_element(seats_, {}, [](auto& c) { return c.second; });
    unseat(**std::find_if(running_.rbegin(), running_.rend(),
                          [&](const Job* other) { return other->call == largest->first; }));
  }
  reserve_more(running_, 1);
  if (job.call != 0) ++seats_[job.call];
  running_.push_back(&job);
  waiting_.leave(job);
}

void Scheduler::unseat(Job& job) {
  waiting_.rejoin_at_front(job);
  stop_running(job);
  preempt_whole(job);
  std::erase_if(wants_, [&](const Want& want) { return want.job == &job; });
  std::erase(blocked_, &job);
}

void Scheduler::stop_running(const Job& job) {
  if (std::erase(running_, &job) == 0 || job.call == 0) return;
  if (--seats_[job.call] == 0) seats_.erase(job.call);
}

// Finds blocks for the rows that each want was given.
void Scheduler::place(std::span<const int> rows) {
  victim_ = static_cast<int>(running_.size()) - 1;
  int rank = 0;
  for (std::size_t index = 0; index < wants_.size(); ++index) {
    const Want& want = wants_[index];
    while (running_[rank] != want.job) ++rank;
    if (place_chunk(rank, want, rows[index])) continue;
    // The pool is full, and every younger job has given up all that it had.
    if (rank == 0 && want.job->lockstep) {
      plan_.exhausted = want.job;
      plan_.chunks.clear();
    }
    return;
  }
}

// Returns false if the track could not get its blocks.
bool Scheduler::place_chunk(int rank, const Want& want, int rows) {
  Job& job = *(in_hand_ = want.job);
  BlockTable& table = job.tracks[want.track].table;
  if (rows == 0 || table.computed != want.begin) {  // An older job has just taken its blocks.
    plan_.rows_were_short = true;
    return true;
  }
  // Two prompts have parted there, so a third is likely to.
  if (want.match.last_block) table.landmarks.add(want.match.length);
  int end = cache_.stop_before(table, want.begin + rows);
  // Alone, the oldest always has room for one more block, since its windows slide on.
  while (!make_room(rank, want.track, end)) {
    end = (end - 1) / kBlockTokens * kBlockTokens;
    if (!is_oldest(want) || end <= want.begin) return false;
  }
  cache_.reserve(table, end);
  plan_.chunks.push_back({.job = &job,
                          .track = want.track,
                          .begin = want.begin,
                          .end = end,
                          .logit_rows = std::max(end - want.logits_from, 0),
                          .completes = end == want.known});
  plan_.rows_were_short |= end < want.known;
  job.last_served = plans_;
  job.preempted = false;
  job.prompt_reached = std::max(job.prompt_reached, end);
  job.past_prompt |= end == want.known;
  return true;
}

// The oldest job's first track, or any of its tracks if they move only together.
bool Scheduler::is_oldest(const Want& want) const {
  if (want.job != running_.front()) return false;
  return want.job->lockstep || wants_.empty() || wants_.front().track == want.track;
}

bool Scheduler::fits_whole(const Track& track) const {
  return promised_ + cache_.bytes_to_reach(track.table, track.known(), most_rows_) <=
         cache_.available() + cache_.bytes_in_common(track.table.tenant, track.reusable());
}

std::optional<PrefixMatch> Scheduler::adopt(Job& job, Track& track) {
  BlockTable& table = track.table;
  const int before = std::max(table.computed, job.prompt_reached);
  const bool waits = source_ != nullptr && !job.past_prompt && source_->restore(job, track);
  const PrefixMatch match = cache_.adopt(table, track.reusable());
  if (!job.past_prompt && table.computed > before) {
    job.cached_tokens += table.computed - before;
    job.prompt_reached = table.computed;
  }
  return waits ? std::nullopt : std::optional(match);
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
  note_preemption(job);
  return true;
}

void Scheduler::preempt_whole(Job& job) {
  for (Track& track : job.tracks) {
    if (!track.table.empty()) note_preemption(job);
    cache_.release(track.table);
  }
}

void Scheduler::note_preemption(Job& job) {
  job.emptied |= !cache_.layout().is_flat();
  if (!job.preempted) ++plan_.preemptions;
  job.preempted = true;
}

}  // namespace paceline
