#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "cache/kv_cache.h"
#include "scheduler/budget.h"
#include "scheduler/job.h"

namespace paceline {

/// The known tokens that one track computes in a step. Their slots are reserved.
struct Chunk {
  Job* job = nullptr;
  int track = 0;
  int begin = 0;
  int end = 0;
  int logit_rows = 0;      ///< How many of its last rows need logits.
  bool completes = false;  ///< It ends with the last known token.
};

struct Plan {
  std::vector<Chunk> chunks;     ///< Oldest job first.
  bool rows_were_short = false;  ///< Some known tokens have to wait for a later step.
  int preemptions = 0;
  /// A lockstep job that cannot grow although it has the pool to itself. The plan is then empty.
  Job* exhausted = nullptr;
};

/// Plans each step: which tracks get rows and blocks, and who gives blocks up.
///
/// Age decides everything. A job takes blocks only from younger ones, so the oldest always moves
/// and nobody starves. A preempted job keeps its place, and what it can of its blocks.
class Scheduler {
 public:
  Scheduler(KvCache& cache, int max_running) : cache_(cache), max_running_(max_running) {}

  /// The job must stay where it is until it is removed. Unless it is in lockstep, no track of it
  /// may know more tokens than the cache's longest sequence.
  void add(Job& job);
  /// Forgets a running or waiting job, and releases its blocks.
  void remove(Job& job);

  /// Valid until the next call. Before that, make the cache's edits, and commit each chunk to the
  /// cache or remove its job.
  const Plan& plan(const StepBudget& budget);

  std::span<Job* const> running() const { return running_; }
  int waiting() const { return static_cast<int>(waiting_.size()); }

 private:
  void set_landmarks(Track& prompt);
  bool admit(const RowAllowance& allowance);
  bool fits_whole(const Track& track) const;
  bool plan_job(int rank, RowAllowance& allowance);
  int chunk_end(Job& job, Track& track, const RowAllowance& allowance);
  bool claim(const PrefixMatch& match);
  bool make_room(int rank, int track, int length);
  bool preempt(Job& job, std::span<Track> tracks);

  KvCache& cache_;
  int max_running_;
  std::uint64_t arrivals_ = 0;
  std::vector<Job*> running_;  ///< Oldest first, as is `waiting_`.
  std::deque<Job*> waiting_;

  // The state of the plan in the making.
  Plan plan_;
  int most_rows_ = 0;
  std::vector<std::uint64_t> claims_;  ///< The blocks that chunks are heading for, by their hashes.
  std::size_t promised_ = 0;           ///< What running jobs still need for their known tokens.
  int victim_ = 0;                     ///< No younger job holds a block.
};

}  // namespace paceline
