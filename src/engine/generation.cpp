#include "engine/generation.h"

#include <algorithm>
#include <new>
#include <utility>

namespace paceline {
namespace {

// Any logit row but that of the last known token scores the prompt token after it.
int scored_rows(const Chunk& chunk) { return chunk.logit_rows - (chunk.completes ? 1 : 0); }

}  // namespace

Generation::Generation(Order order) : order_(std::move(order)) {
  call = order_.call;
  Track& track = tracks.emplace_back();
  track.tokens = order_.prompt;
  const SamplingParams& params = rules().params;
  const int first_scored = params.prompt_logprobs ? params.prompt_logprobs_from : track.known();
  track.logits_from = std::min(first_scored, track.known()) - 1;
  track.table.landmarks.add(std::min(order_.system_prompt_length, track.known() - 1));
}

std::optional<SequenceView> Generation::draft_view(int track, std::optional<int> draft_tokens) {
  if (rules().params.draft_tokens) draft_tokens = rules().params.draft_tokens;
  const Sequence* sequence = plain_sequence(track);
  if (sequence == nullptr || draft_tokens == 0) return std::nullopt;
  return SequenceView{.id = order_.id * kMaxChoices + track,
                      .tokens = sequence->tokens(),
                      .prompt_length = sequence->prompt_length(),
                      .tenant = tenant,
                      .filter = rules().filter,
                      .noise = sequence->next_noise(),
                      .max_depth = std::clamp(sequence->remaining() - 1, 0, kMaxDraftDepth),
                      .fixed_nodes = draft_tokens,
                      .forced = sequence->forced(),
                      .prediction = order_.prediction.get(),
                      .shared_prompt = order_.shared_prompt.get(),
                      .blocks = tracks[track].table.blocks[0],
                      .computed = tracks[track].table.computed,
                      .cache_tenant = tracks[track].table.tenant,
                      .remaining = sequence->remaining()};
}

void Generation::ask(const Chunk& chunk, int first_logit_row, std::vector<Draw>& draws) {
  const int scored = scored_rows(chunk);
  for (int row = 0; row < scored; ++row) {
    draws.push_back({.kind = Draw::Kind::score,
                     .logit_row = first_logit_row + row,
                     .token = order_.prompt[tracks[chunk.track].logits_from + row + 1],
                     .want_logprobs = true,
                     .top_count = rules().params.prompt_logprobs.value_or(0)});
  }
  if (chunk.completes && plain_sequence(chunk.track) == nullptr) {
    ask_next(chunk.track, first_logit_row + scored, draws);
  }
}

void Generation::hear(const Chunk& chunk, std::span<const Pick> picks) {
  const int scored = scored_rows(chunk);
  for (const Pick& pick : picks.first(scored)) {
    if (pick.failed) return note_failed_pick();
    prompt_logprobs_.push_back(logprobs_of(pick));
  }
  tracks[chunk.track].logits_from += scored;
  if (chunk.completes && plain_sequence(chunk.track) == nullptr) {
    hear_next(chunk.track, picks.subspan(scored));
  }
}

bool Generation::settle(KvCache& cache) {
  const bool ended = error_.empty() && settle_sequences(cache);
  if (error_.empty()) return ended;
  end_sequences(FinishDetail::error);
  return true;
}

void Generation::abort(FinishDetail reason, std::string_view error) {
  const bool whole = attempt([&] {
    error_ = error;
    end_sequences(reason);
  });
  if (!whole) order_.mailbox->break_off(rules().params.logprobs || rules().is_beam_search());
}

void Generation::break_with(const std::exception& error) {
  broken_ = true;
  try {
    error_ = std::string("this request could not go on: ") + error.what();
  } catch (const std::bad_alloc&) {
    error_ = "out of memory";  // Short enough to need no allocation.
  }
}

void Generation::close() {
  order_.mailbox->close({.prompt_token_ids = std::move(order_.prompt),
                         .prompt_logprobs = std::move(prompt_logprobs_),
                         .seed = rules().seed,
                         .cached_tokens = cached_tokens,
                         .accepted_draft_tokens = accepted_guesses,
                         .rejected_draft_tokens = rejected_guesses,
                         .error = std::move(error_),
                         .pooled = std::move(pooled_)});
}

void Generation::count_into(EngineStats& totals) {
  totals.generated_tokens += std::exchange(new_tokens_, 0);
  if (!past_prompt || std::exchange(prompt_counted_, true)) return;
  totals.prompt_tokens += std::ssize(order_.prompt);
  totals.cached_tokens += cached_tokens;
}

void Generation::follow(Track& track, const Sequence& sequence) {
  track.tokens = sequence.tokens();
  track.logits_from = track.known() - 1;
}

void Generation::post(int choice, const Sequence& sequence, std::optional<double> score) {
  new_tokens_ += order_.mailbox->post(choice, sequence, score);
}

void Generation::note_failed_pick() {
  error_ = "no token could be drawn: the logits held NaN or infinity, or every token was banned";
}

}  // namespace paceline
