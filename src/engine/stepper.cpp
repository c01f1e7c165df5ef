#include "engine/stepper.h"

#include <algorithm>
#include <exception>
#include <new>
#include <utility>

#include "base/vectors.h"
#include "model/adapter.h"

namespace paceline {
namespace {

// While some requests are streaming, a step with prompts in it aims at this pause between tokens.
constexpr double kStreamingStepSeconds = 0.15;

}  // namespace

Stepper::Stepper(const EngineParts& parts, const CoreOptions& options)
    : model_(parts.model),
      costs_(parts.costs),
      clock_(parts.clock),
      options_(options),
      cache_(model_.cache_layout(), options.prefix_cache ? options.max_cached_bytes : 0),
      disk_(options.prefix_store
                ? std::make_unique<DiskPrefixes>(*options.prefix_store, cache_, model_)
                : nullptr),
      scheduler_(cache_, options.max_seqs, disk_.get()),
      speculator_(parts.drafters, costs_, options.log),
      batch_(model_.cache_layout()) {
  lanes_.reserve(model_.limits().rows);
}

// The whole engine. There are no phases: a step computes known tokens, of prompts and outputs
// alike, and may hang guesses on their ends.
void Stepper::run_step() {
  if (!plan()) return;  // Chooses whose tokens to compute, and finds them memory.
  draft();              // Adds the guesses that are worth a row.
  forward();            // Runs the model over all those rows.
  walk();               // Draws tokens, for as long as they were guessed.
  commit();             // Updates the cache, and hands out the new text.
}

void Stepper::step() {
  try {
    run_step();
  } catch (const std::exception& error) {
    end_the_pass(error.what());
  }
}

// What a part throws breaks its lane's request, whose lanes are then passed over until `commit`
// ends it.
template <class Part>
void Stepper::for_each_lane(const Part& part) {
  for (Lane& lane : lanes_) lane.generation->attempt([&] { part(lane); });
}

// Returns whether there is anything to compute.
bool Stepper::plan() {
  lanes_.clear();
  if (disk_) disk_->before_plan();
  const Plan& plan = scheduler_.plan(budget());
  if (disk_) disk_->after_plan(plan.chunks.empty());
  totals_.preemptions += plan.preemptions;
  prompts_waiting_ = plan.rows_were_short;
  drop_failures(plan);
  for (const Chunk& chunk : plan.chunks) {
    auto* generation = static_cast<Generation*>(chunk.job);
    generation->order().mailbox->note_step();
    lanes_.push_back(
        {.chunk = chunk,
         .generation = generation,
         .sequence = chunk.completes ? generation->plain_sequence(chunk.track) : nullptr,
         .computed = chunk.end});
  }
  if (std::exchange(picks_left_unread_, false)) model_.read();
  edit_cache();
  return !lanes_.empty();
}

void Stepper::draft() {
  views_.clear();
  PassSize planned;
  for_each_lane([&](Lane& lane) {
    const Chunk& chunk = lane.chunk;
    const int rows = chunk.end - chunk.begin;
    planned.rows += rows;
    planned.logit_rows += chunk.logit_rows;
    planned.attended += std::int64_t{rows} * (chunk.begin + 1 + chunk.end) / 2;
    planned.cached += chunk.end;
    if (!chunk.completes || !speculator_.is_on()) return;
    if (const auto view = lane.generation->draft_view(chunk.track, options_.draft_tokens)) {
      views_.push_back(*view);
      lane.view = static_cast<int>(views_.size()) - 1;
    }
  });
  const ModelLimits& limits = model_.limits();
  const int spare = std::min(limits.rows - planned.rows, limits.logit_rows - planned.logit_rows);
  try {
    speculator_.propose(
        views_, {.planned = planned, .spare_rows = spare, .prompts_waiting = prompts_waiting_});
  } catch (const std::bad_alloc&) {
    for (Lane& lane : lanes_) lane.view = -1;  // A step can do without guesses.
  }
  for (Lane& lane : lanes_) {
    if (lane.view >= 0) lane.guesses = speculator_.tree(lane.view);
  }
}

// Usually one pass. Any later one takes its tokens from the picks of the one before, inside the
// back end, so there is one read-back however many there are.
void Stepper::forward() {
  const int passes = reserve_passes();
  const double start = clock_();
  walk_.clear();
  draws_.clear();
  int rows = 0;
  for (int pass = 0; pass < passes; ++pass) {
    const std::size_t drawn = draws_.size();
    batch_.clear();
    for_each_lane([&](Lane& lane) { pack(lane, pass); });
    if (batch_.row_count() == 0) break;
    model_.forward(batch_);
    if (draws_.size() > drawn) model_.draw(std::span(draws_).subspan(drawn));
    rows += batch_.row_count();
  }
  picks_ = model_.read();
  totals_.steps += passes;
  totals_.rows += rows;
  const bool alike = rows > 0 && rows == passes * batch_.row_count();
  if (alike) costs_.observe(size_of(batch_), (clock_() - start) / passes);
}

void Stepper::walk() {
  for_each_lane([&](const Lane& lane) {
    lane.generation->hear(lane.chunk, picks_.subspan(lane.first_question, lane.questions));
  });
  speculator_.hear(picks_);
  advance_walk(picks_);
  while (!draws_.empty()) {
    model_.draw(draws_);
    advance_walk(model_.read());
  }
}

void Stepper::commit() {
  // The model moves guesses into blocks before any of those can be published, or given away.
  for_each_lane([&](Lane& lane) {
    if (lane.sequence == nullptr) return;
    lane.track().tokens = lane.sequence->tokens();
    const std::span<const TokenId> gained = lane.sequence->tokens().subspan(lane.chunk.end);
    if (lane.view >= 0) speculator_.observe(lane.view, gained);
    const int ran_ahead = std::max(static_cast<int>(gained.size()) - 1, 0);
    lane.computed = lane.guesses.empty() ? lane.chunk.end + ran_ahead : keep_guesses(lane);
  });
  edit_cache();
  for_each_lane([&](const Lane& lane) {
    cache_.commit(lane.track().table, lane.track().tokens.first(lane.computed));
    if (disk_) disk_->save(*lane.generation, lane.track().table);
  });
  const Generation* settled = nullptr;  // A request's lanes are neighbours.
  for (const Lane& lane : lanes_) {
    if (std::exchange(settled, lane.generation) == lane.generation) continue;
    Generation& generation = *lane.generation;
    bool ended = false;
    const bool whole = generation.attempt([&] { ended = generation.settle(cache_); });
    if (!whole) generation.abort(FinishDetail::error);
    generation.count_into(totals_);
    if (ended || !whole) retire(generation);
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
          .min_prompt_rows = costs_.least_prompt_rows(),
          .seconds_per_row = near / kRows,
          .seconds_per_attended = (far - near) / kAttended,
          .whole_prompts = model_.limits().whole_prompts};
}

void Stepper::drop_failures(const Plan& plan) {
  if (auto* failed = static_cast<Generation*>(plan.failed)) {
    failed->attempt([&] { std::rethrow_exception(plan.failure); });
    end(*failed, FinishDetail::error);
  }
  if (auto* stuck = static_cast<Generation*>(plan.exhausted)) {
    bool goes_on = false;
    stuck->attempt([&] { goes_on = stuck->start_over(cache_); });
    if (!goes_on) end(*stuck, FinishDetail::out_of_memory);
  }
}

// How many passes this step can have. More than one only if nothing needs the host in between, and
// no prompt would be kept waiting.
int Stepper::reserve_passes() {
  const auto can_run_ahead = [](const Lane& lane) {
    return lane.sequence != nullptr && lane.sequence->can_draw_ahead() && lane.guesses.empty();
  };
  if (options_.steps_per_schedule == 1 || prompts_waiting_) return 1;
  if (!std::ranges::all_of(lanes_, can_run_ahead)) return 1;
  int most = 1;
  for_each_lane([&](Lane& lane) {
    const int further = std::min(options_.steps_per_schedule, lane.sequence->remaining()) - 1;
    lane.passes = 1 + cache_.stretch(lane.track().table, lane.chunk.end + further) - lane.chunk.end;
    most = std::max(most, lane.passes);
  });
  edit_cache();
  return most;
}

void Stepper::pack(Lane& lane, int pass) {
  if (pass >= lane.passes) return;
  const int rows = lane.chunk.end - lane.chunk.begin + static_cast<int>(lane.guesses.size());
  batch_.reserve_sequence(lane.chunk.end + pass, rows);
  if (pass == 0) return pack_known_tokens(lane);
  pack_unread_token(lane, pass);
}

// Lays out a chunk and its guesses, and the first questions to their logits.
void Stepper::pack_known_tokens(Lane& lane) {
  const Chunk& chunk = lane.chunk;
  const Track& track = lane.track();
  const int root = batch_.add_sequence(track.table.blocks, chunk.begin,
                                       track.tokens.first(chunk.end).subspan(chunk.begin));
  batch_.adapt(lane.generation->order().adapter);
  for (const DraftNode& node : lane.guesses) batch_.add_draft(node.token, root + 1 + node.parent);
  const int first_logit_row = batch_.logit_count();
  for (int row = root + 1 - chunk.logit_rows; row < batch_.row_count(); ++row) {
    batch_.want_logits(row);
  }

  lane.first_question = draws_.size();
  lane.generation->ask(chunk, first_logit_row, draws_);
  lane.questions = draws_.size() - lane.first_question;
  if (lane.sequence == nullptr) return;
  lane.walker = walk_.add({.sequence = lane.sequence,
                           .root_row = root,
                           .root_logit_row = first_logit_row,
                           .guesses = static_cast<int>(lane.guesses.size())},
                          draws_);
  if (lane.view >= 0) speculator_.ask(lane.view, first_logit_row, draws_);
}

void Stepper::pack_unread_token(const Lane& lane, int pass) {
  const TokenId token = walk_.unread_token(lane.walker);
  const int row =
      batch_.add_sequence(lane.track().table.blocks, lane.chunk.end + pass - 1, {&token, 1});
  batch_.adapt(lane.generation->order().adapter);
  walk_.run_ahead(lane.walker, batch_.want_logits(row), draws_);
}

void Stepper::advance_walk(std::span<const Pick> picks) {
  walk_.advance(batch_, picks, draws_);
  for_each_lane([&](const Lane& lane) {
    if (lane.sequence == nullptr) return;
    if (const auto& failure = walk_.failure(lane.walker)) std::rethrow_exception(failure);
  });
}

// Guesses preempt nobody: without a block, an accepted token stays known but not computed. Returns
// how many tokens are computed.
int Stepper::keep_guesses(const Lane& lane) {
  const int last_row = walk_.last_row(lane.walker);
  const int accepted = batch_.rows()[last_row].position + 1 - lane.chunk.end;
  const auto guesses = static_cast<int>(lane.guesses.size());
  lane.generation->accepted_guesses += accepted;
  lane.generation->rejected_guesses += guesses - accepted;
  totals_.drafted_tokens += guesses;
  totals_.accepted_tokens += accepted;
  return cache_.keep_guesses(lane.track().table, batch_, last_row);
}

void Stepper::edit_cache() {
  cache_.take_edits([&](int group, const CacheEdits& edits) { model_.edit_cache(group, edits); });
}

void Stepper::add(std::unique_ptr<Generation> generation) {
  Generation& added = *generation;
  const bool queued = added.attempt([&] {
    reserve_more(ended_, generations_.size() + 1);  // So that ending a request cannot fail.
    const Adapter* const adapter = added.order().adapter;
    added.tenant = tenants_.of(added.order().salt, adapter == nullptr ? "" : adapter->name);
    // Without the prefix cache, a request's own choices and beams still share blocks.
    added.tracks.front().table.tenant = options_.prefix_cache ? added.tenant : tenants_.fresh();
    scheduler_.add(added);
    generations_[added.order().id] = std::move(generation);
  });
  if (queued) return;
  scheduler_.remove(added);
  added.abort(FinishDetail::error);
  added.close();
}

void Stepper::cancel(std::uint64_t id) {
  const auto found = generations_.find(id);
  if (found != generations_.end()) end(*found->second, FinishDetail::cancelled);
}

void Stepper::cancel_all() {
  while (has_work()) end(*generations_.begin()->second, FinishDetail::cancelled);
}

void Stepper::end(Generation& generation, FinishDetail reason, std::string_view error) {
  generation.abort(reason, error);
  generation.count_into(totals_);
  retire(generation);
}

void Stepper::end_the_pass(std::string_view error) {
  for (const Lane& lane : lanes_) {
    if (generations_.contains(lane.generation->order().id)) {
      end(*lane.generation, FinishDetail::error, error);
    }
  }
  // A copy or a pass that was still under way may have been lost, so no block is trusted.
  scheduler_.preempt_all();
  cache_.evict_all();
  picks_left_unread_ = true;
}

void Stepper::retire(Generation& generation) {
  for (int track = 0; generation.past_prompt && track < std::ssize(generation.tracks); ++track) {
    try {
      const auto view = generation.draft_view(track, options_.draft_tokens);
      if (view) speculator_.release(*view);
    } catch (const std::bad_alloc&) {
      continue;  // The drafters keep a little too much, and the request still ends.
    }
  }
  scheduler_.remove(generation);
  ended_.push_back(std::move(generations_.extract(generation.order().id).mapped()));
}

EngineStats Stepper::stats() const {
  EngineStats stats = totals_;
  stats.running_requests = static_cast<int>(scheduler_.running().size());
  stats.waiting_requests = scheduler_.waiting();
  const auto tokens_in = [&](std::size_t bytes) {
    return static_cast<std::int64_t>(divide_up(bytes, cache_.layout().block_bytes())) *
           kBlockTokens;
  };
  stats.kv_tokens = tokens_in(cache_.memory().total());
  stats.kv_tokens_held = tokens_in(cache_.memory().held());
  return stats;
}

}  // namespace paceline
