#include "engine/stepper.h"

#include <algorithm>
#include <exception>
#include <utility>

namespace paceline {
namespace {

// While some requests are streaming, a step with prompts in it aims at this pause between tokens.
constexpr double kStreamingStepSeconds = 0.15;
constexpr int kMinPromptRows = 64;

}  // namespace

Stepper::Stepper(const EngineParts& parts, const CoreOptions& options)
    : model_(parts.model),
      costs_(parts.costs),
      clock_(parts.clock),
      options_(options),
      cache_(model_.limits().pool_blocks, options.prefix_cache ? options.max_cached_blocks : 0),
      scheduler_(cache_, options.max_seqs),
      drafting_(parts.speculator, options),
      batch_(model_.limits().pool_blocks) {}

// The whole engine. There are no phases: a step computes known tokens, of prompts and outputs
// alike, and may hang guesses on their ends.
void Stepper::run_step() {
  const Plan& plan = scheduler_.plan(budget());
  totals_.preemptions += plan.preemptions;
  if (plan.exhausted != nullptr) {
    end(static_cast<Generation&>(*plan.exhausted), FinishDetail::out_of_memory);
  }
  if (plan.chunks.empty()) return;
  open_lanes(plan);
  draft(plan);
  if (const int passes = plan_passes(plan); passes > 1) {
    run_passes(passes);
  } else {
    pack();
    walk();
    keep_accepted_guesses();
  }
  commit();
}

void Stepper::step() {
  try {
    run_step();
  } catch (const std::exception& error) {
    while (!scheduler_.running().empty()) {
      end(static_cast<Generation&>(*scheduler_.running().back()), FinishDetail::error,
          error.what());
    }
    cache_.evict_all();  // A copy or a pass that was still under way may have been lost.
    picks_left_unread_ = true;
  }
}

StepBudget Stepper::budget() const {
  // The scheduler takes the cost model as two slopes, measured on a typical prompt chunk.
  constexpr int kRows = 256;
  constexpr int kContext = 4096;
  constexpr std::int64_t kAttended = std::int64_t{kRows} * kContext;
  const double near = costs_.seconds({.rows = kRows});
  const double far = costs_.seconds({.rows = kRows, .attended = kAttended});
  return {.rows = model_.limits().rows,
          .logit_rows = model_.limits().logit_rows,
          .seconds = kStreamingStepSeconds,
          .min_prompt_rows = kMinPromptRows,
          .seconds_per_row = near / kRows,
          .seconds_per_attended = (far - near) / kAttended};
}

void Stepper::open_lanes(const Plan& plan) {
  if (std::exchange(picks_left_unread_, false)) model_.read();
  if (!plan.copies.empty()) model_.copy_kv(plan.copies);
  lanes_.clear();
  for (const Chunk& chunk : plan.chunks) {
    auto* generation = static_cast<Generation*>(chunk.job);
    lanes_.push_back(
        {.chunk = chunk,
         .generation = generation,
         .sequence = chunk.completes ? generation->plain_sequence(chunk.track) : nullptr,
         .computed = chunk.end});
  }
}

void Stepper::draft(const Plan& plan) {
  drafting_.clear();
  PassSize planned;
  for (Lane& lane : lanes_) {
    const Chunk& chunk = lane.chunk;
    const int rows = chunk.end - chunk.begin;
    planned.rows += rows;
    planned.logit_rows += chunk.logit_rows;
    planned.attended += std::int64_t{rows} * (chunk.begin + 1 + chunk.end) / 2;
    planned.cached += chunk.end;
    if (lane.sequence != nullptr) {
      lane.proposal = drafting_.show(*lane.generation, chunk, *lane.sequence);
    }
  }
  const ModelLimits& limits = model_.limits();
  const int spare = std::min(limits.rows - planned.rows, limits.logit_rows - planned.logit_rows);
  drafting_.propose(
      {.planned = planned, .spare_rows = spare, .prompts_waiting = plan.rows_were_short});
  for (Lane& lane : lanes_) lane.guesses = static_cast<int>(drafting_.tree(lane.proposal).size());
}

// Lays out the rows, and the first questions to their logits.
void Stepper::pack() {
  batch_.clear();
  walk_.clear();
  draws_.clear();
  for (Lane& lane : lanes_) {
    const Chunk& chunk = lane.chunk;
    const Track& track = lane.track();
    const int root = batch_.add_sequence(track.table.blocks, chunk.begin,
                                         track.tokens.first(chunk.end).subspan(chunk.begin));
    for (const DraftNode& node : drafting_.tree(lane.proposal)) {
      batch_.add_draft(node.token, root + 1 + node.parent);
    }
    const int first_logit_row = batch_.logit_count();
    for (int row = root + 1 - chunk.logit_rows; row < batch_.row_count(); ++row) {
      batch_.want_logits(row);
    }

    const std::size_t asked_before = draws_.size();
    lane.generation->ask(chunk, first_logit_row, draws_);
    lane.questions = static_cast<int>(draws_.size() - asked_before);
    if (lane.sequence == nullptr) continue;
    lane.root_logit_row = first_logit_row;
    lane.walker = walk_.add({.sequence = lane.sequence,
                             .root_row = root,
                             .root_logit_row = first_logit_row,
                             .guesses = lane.guesses});
  }
  draws_.insert(draws_.end(), walk_.draws().begin(), walk_.draws().end());
  for (const Lane& lane : lanes_) drafting_.ask(lane.proposal, lane.root_logit_row, draws_);
}

void Stepper::forward() {
  model_.forward(batch_);
  ++totals_.steps;
  totals_.rows += batch_.row_count();
}

void Stepper::walk() {
  const double start = clock_();
  forward();
  if (!draws_.empty()) model_.draw(draws_);
  std::span<const Pick> picks = model_.read();
  costs_.observe(size_of(batch_), clock_() - start);

  for (const Lane& lane : lanes_) {
    lane.generation->hear(lane.chunk, picks.first(lane.questions));
    picks = picks.subspan(lane.questions);
  }
  drafting_.hear(picks.subspan(walk_.draws().size()));
  walk_.advance(batch_, picks);
  while (!walk_.draws().empty()) {
    model_.draw(walk_.draws());
    walk_.advance(batch_, model_.read());
  }
}

// Moves the keys and values of accepted guesses from scratch slots into their sequence's blocks.
// Guesses preempt nobody: without a block, a token stays known but not computed.
void Stepper::keep_accepted_guesses() {
  copies_.clear();
  const auto rows = batch_.rows();
  for (Lane& lane : lanes_) {
    if (lane.guesses == 0) continue;
    const int last_row = walk_.last_row(lane.walker);
    const int accepted = rows[last_row].position + 1 - lane.chunk.end;
    lane.generation->accepted_guesses += accepted;
    lane.generation->rejected_guesses += lane.guesses - accepted;
    totals_.drafted_tokens += lane.guesses;
    totals_.accepted_tokens += accepted;

    BlockTable& table = lane.track().table;
    lane.computed = cache_.stretch(table, lane.chunk.end + accepted);
    for (int row = last_row; rows[row].position >= lane.chunk.end; row = rows[row].parent) {
      if (rows[row].position >= lane.computed) continue;
      copies_.push_back({.from = rows[row].slot, .to = slot_of(table.blocks, rows[row].position)});
    }
  }
  if (!copies_.empty()) model_.copy_kv(copies_);
}

// How many passes this plan can serve. More than one only if nothing needs the host in between,
// and no prompt would be kept waiting.
int Stepper::plan_passes(const Plan& plan) {
  const auto can_run_ahead = [](const Lane& lane) {
    return lane.sequence != nullptr && lane.sequence->can_draw_ahead() && lane.guesses == 0;
  };
  if (options_.steps_per_schedule == 1 || plan.rows_were_short) return 1;
  if (!std::ranges::all_of(lanes_, can_run_ahead)) return 1;
  int most = 1;
  for (Lane& lane : lanes_) {
    const int further = std::min(options_.steps_per_schedule, lane.sequence->remaining()) - 1;
    lane.passes = 1 + cache_.stretch(lane.track().table, lane.chunk.end + further) - lane.chunk.end;
    most = std::max(most, lane.passes);
  }
  return most;
}

// Each pass takes its tokens from the picks of the one before, inside the back end. They are read
// back once, and whatever ran past a stop is dropped.
void Stepper::run_passes(int passes) {
  const double start = clock_();
  int pick_count = 0;
  bool alike = true;
  for (int pass = 0; pass < passes; ++pass) {
    batch_.clear();
    draws_.clear();
    for (Lane& lane : lanes_) {
      if (pass >= lane.passes) continue;
      const TokenId picked = token_of_pick(std::exchange(lane.last_pick, pick_count++));
      const auto known = pass == 0 ? lane.track().tokens.subspan(lane.chunk.begin)
                                   : std::span<const TokenId>(&picked, 1);
      const int computed = lane.chunk.end + pass - static_cast<int>(known.size());
      const int row = batch_.add_sequence(lane.track().table.blocks, computed, known);
      draws_.push_back(lane.sequence->next_draw(batch_.want_logits(row), pass));
    }
    alike &= batch_.row_count() == std::ssize(lanes_) && draws_.size() == lanes_.size();
    forward();
    model_.draw(draws_);
  }
  const Pick* pick = model_.read().data();
  if (alike) costs_.observe(size_of(batch_), (clock_() - start) / passes);

  for (int pass = 0; pass < passes; ++pass) {
    for (Lane& lane : lanes_) {
      if (pass >= lane.passes) continue;
      const Pick& next = *pick++;
      if (lane.sequence->finish()) continue;
      lane.computed = lane.sequence->length();
      lane.sequence->append(next);
    }
  }
}

void Stepper::commit() {
  for (const Lane& lane : lanes_) {
    Track& track = lane.track();
    if (lane.sequence != nullptr) {
      track.tokens = lane.sequence->tokens();
      drafting_.observe(lane.proposal, lane.gained());
    }
    cache_.commit(track.table, track.tokens.first(lane.computed));
  }
  const Generation* settled = nullptr;  // A request's lanes are neighbours.
  for (const Lane& lane : lanes_) {
    if (std::exchange(settled, lane.generation) == lane.generation) continue;
    const bool ended = lane.generation->settle(cache_);
    lane.generation->count_into(totals_);
    if (ended) retire(*lane.generation);
  }
}

void Stepper::add(std::unique_ptr<Generation> generation) {
  Generation& added = *generation;
  generations_.emplace(added.order().id, std::move(generation));
  added.tenant = tenants_.of(added.order().salt);
  // Without the prefix cache, a request's own choices and beams still share blocks.
  added.tracks.front().table.tenant = options_.prefix_cache ? added.tenant : tenants_.fresh();
  scheduler_.add(added);
}

void Stepper::cancel(std::uint64_t id) {
  const auto found = generations_.find(id);
  if (found != generations_.end()) end(*found->second, FinishDetail::cancelled);
}

void Stepper::cancel_all() {
  while (has_work()) end(*generations_.begin()->second, FinishDetail::cancelled);
}

void Stepper::end(Generation& generation, FinishDetail reason, const std::string& error) {
  generation.abort(reason, error);
  generation.count_into(totals_);
  retire(generation);
}

void Stepper::retire(Generation& generation) {
  drafting_.release(generation);
  scheduler_.remove(generation);
  ended_.push_back(std::move(generations_.extract(generation.order().id).mapped()));
}

EngineStats Stepper::stats() const {
  EngineStats stats = totals_;
  stats.running_requests = static_cast<int>(scheduler_.running().size());
  stats.waiting_requests = scheduler_.waiting();
  stats.kv_tokens = std::int64_t{pool().total()} * kBlockTokens;
  stats.kv_tokens_held = std::int64_t{pool().held()} * kBlockTokens;
  return stats;
}

}  // namespace paceline
