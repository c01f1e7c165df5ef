#pragma once

#include <cstdint>
#include <exception>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "cache/kv_cache.h"
#include "scheduler/job.h"
#include "scheduler/sharing.h"
#include "scheduler/waiting_line.h"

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
  /// A job that was being planned when `failure` was thrown. It has no chunk, and cannot go on.
  Job* failed = nullptr;
  std::exception_ptr failure;
};

/// Has prefixes that the cache may lack, but takes a while to bring them.
class PrefixSource {
 public:
  virtual ~PrefixSource() = default;
  /// Takes the prompt of a running job as far as it can now. Returns whether more is on its way,
  /// in which case the job gets no rows.
  virtual bool restore(Job& job, Track& prompt) = 0;
};

/// How many jobs may start ahead of one that waits for blocks.
inline constexpr int kMostPasses = 32;

/// Plans each step: which tracks get rows and blocks, and who gives blocks up.
///
/// Seats and rows go by turns, and blocks by age, which counts from when a job started. A job takes
/// blocks only from younger ones, so the oldest always moves. A preempted job keeps its place, and
/// what it can of its blocks.
class Scheduler {
 public:
  Scheduler(KvCache& cache, int max_running, PrefixSource* source = nullptr)
      : cache_(cache), max_running_(max_running), source_(source) {}

  /// The job must stay where it is until it is removed. Unless it is in lockstep, no track of it
  /// may know more tokens than the cache's longest sequence.
  void add(Job& job);
  /// Forgets a running or waiting job, and releases its blocks.
  void remove(Job& job);
  /// Takes every block from the running jobs, which will compute them again.
  void preempt_all();

  /// Valid until the next call. Before that, make the cache's edits, and commit each chunk to the
  /// cache or remove its job.
  const Plan& plan(const StepBudget& budget);

  std::span<Job* const> running() const { return running_; }
  int waiting() const { return waiting_.size(); }

 private:
  void set_landmarks(Track& prompt);
  void ask(Job& job);
  void admit();
  bool can_seat(const Job& job) const;
  void seat(Job& job);
  void unseat(Job& job);
  void stop_running(const Job& job);
  void place(std::span<const int> rows);
  bool place_chunk(int rank, const Want& want, int rows);
  bool is_oldest(const Want& want) const;
  bool fits_whole(const Track& track) const;
  /// None while the track waits for the source.
  std::optional<PrefixMatch> adopt(Job& job, Track& track);
  bool make_room(int rank, int track, int length);
  bool preempt(Job& job, std::span<Track> tracks);
  void preempt_whole(Job& job);
  void note_preemption(Job& job);

  KvCache& cache_;
  int max_running_;
  PrefixSource* source_;
  std::uint64_t arrivals_ = 0;
  std::uint64_t plans_ = 0;
  std::vector<Job*> running_;           ///< Oldest first.
  std::map<std::uint64_t, int> seats_;  ///< How many of those each call has.
  WaitingLine waiting_;

  // The state of the plan in the making.
  Plan plan_;
  int most_rows_ = 0;
  std::vector<Want> wants_;    ///< Oldest first.
  std::vector<Job*> blocked_;  ///< Those that wait for blocks.
  std::size_t promised_ = 0;   ///< What the wants still need for their known tokens.
  int victim_ = 0;             ///< No younger job holds a block.
  Job* in_hand_ = nullptr;
};

}  // namespace paceline
