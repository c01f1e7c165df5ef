#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "cache/kv_cache.h"
#include "decode/walk.h"
#include "draft/speculator.h"
#include "engine/disk_prefixes.h"
#include "engine/generation.h"
#include "engine/parts.h"
#include "paceline/engine.h"
#include "scheduler/scheduler.h"

namespace paceline {

/// The continuous batch: every request that has not ended, and the step that moves them on. One
/// thread uses it at a time.
class Stepper {
 public:
  /// Both must outlive it.
  Stepper(const EngineParts& parts, const CoreOptions& options);

  void add(std::unique_ptr<Generation> generation);
  /// Does nothing to a request that has ended.
  void cancel(std::uint64_t id);
  void cancel_all();

  /// An exception in one request's part ends only that request. If the model throws, those that
  /// were in its pass end.
  void step();

  bool has_work() const { return !generations_.empty(); }
  /// Requests that have ended, for the caller to close and clear.
  std::vector<std::unique_ptr<Generation>>& ended() { return ended_; }
  EngineStats stats() const;
  const KvCache& cache() const { return cache_; }

 private:
  /// One chunk's way through the step.
  struct Lane {
    Chunk chunk;
    Generation* generation = nullptr;
    Sequence* sequence = nullptr;  ///< Set if the chunk completes a plain sequence.
    int computed = 0;              ///< Once the step is committed.
    int view = -1;  ///< Among the sequences shown to the speculator, if it is one of them.
    std::span<const DraftNode> guesses;
    int passes = 1;  ///< How many of the step's passes it takes part in.
    int walker = 0;
    // The draws that its generation asked for.
    std::size_t first_question = 0;
    std::size_t questions = 0;

    Track& track() const { return generation->tracks[chunk.track]; }
  };

  void run_step();
  bool plan();
  void draft();
  void forward();
  void walk();
  void commit();

  template <class Part>
  void for_each_lane(const Part& part);
  StepBudget budget() const;
  void drop_failures(const Plan& plan);
  int reserve_passes();
  void pack(Lane& lane, int pass);
  void pack_known_tokens(Lane& lane);
  void pack_unread_token(const Lane& lane, int pass);
  void advance_walk(std::span<const Pick> picks);
  int keep_guesses(const Lane& lane);
  void edit_cache();
  void end(Generation& generation, FinishDetail reason, std::string_view error = {});
  void end_the_pass(std::string_view error);
  void retire(Generation& generation);

  Model& model_;
  CostModel& costs_;
  const Clock& clock_;
  const CoreOptions& options_;
  Tenants tenants_;
  KvCache cache_;
  std::unique_ptr<DiskPrefixes> disk_;  ///< Or none.
  Scheduler scheduler_;
  Speculator speculator_;
  std::unordered_map<std::uint64_t, std::unique_ptr<Generation>> generations_;
  std::vector<std::unique_ptr<Generation>> ended_;
  EngineStats totals_;
  bool picks_left_unread_ = false;

  // The step at hand. The lists are kept from one to the next for their memory.
  std::vector<Lane> lanes_;
  bool prompts_waiting_ = false;
  std::vector<SequenceView> views_;
  Batch batch_;
  Walk walk_;
  std::vector<Draw> draws_;
  std::span<const Pick> picks_;
};

}  // namespace paceline
