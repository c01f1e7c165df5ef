#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "cache/kv_cache.h"
#include "decode/walk.h"
#include "engine/drafting.h"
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

  /// If the model throws, the running requests end with an error and the waiting ones stay.
  void step();

  bool has_work() const { return !generations_.empty(); }
  /// Requests that have ended, for the caller to close and clear.
  std::vector<std::unique_ptr<Generation>>& ended() { return ended_; }
  EngineStats stats() const;
  const BlockPool& pool() const { return cache_.pool(); }

 private:
  /// One chunk's way through the step.
  struct Lane {
    Chunk chunk;
    Generation* generation = nullptr;
    Sequence* sequence = nullptr;  ///< Set if the chunk completes a plain sequence.
    int proposal = Drafting::kNotShown;
    int guesses = 0;
    int questions = 0;  ///< The draws that its generation asked for.
    int root_logit_row = 0;
    int walker = 0;
    int passes = 1;     ///< With multi-step scheduling, how many it takes part in.
    int last_pick = 0;  ///< And where it has got to among their picks.
    int computed = 0;   ///< Once the step is committed.

    Track& track() const { return generation->tracks[chunk.track]; }
    std::span<const TokenId> gained() const { return sequence->tokens().subspan(chunk.end); }
  };

  void run_step();
  StepBudget budget() const;
  void open_lanes(const Plan& plan);
  void draft(const Plan& plan);
  void pack();
  void forward();
  void walk();
  int plan_passes(const Plan& plan);
  void run_passes(int passes);
  void keep_accepted_guesses();
  void commit();
  void end(Generation& generation, FinishDetail reason, const std::string& error = {});
  void retire(Generation& generation);

  Model& model_;
  CostModel& costs_;
  const Clock& clock_;
  const CoreOptions& options_;
  Tenants tenants_;
  KvCache cache_;
  Scheduler scheduler_;
  Drafting drafting_;
  std::unordered_map<std::uint64_t, std::unique_ptr<Generation>> generations_;
  std::vector<std::unique_ptr<Generation>> ended_;
  EngineStats totals_;
  bool picks_left_unread_ = false;

  // Kept from step to step for their memory alone.
  std::vector<Lane> lanes_;
  Batch batch_;
  Walk walk_;
  std::vector<Draw> draws_;
  std::vector<SlotCopy> copies_;
};

}  // namespace paceline
