#include "decode/sequence.h"

#include <algorithm>
#include <utility>

namespace paceline {
namespace {

bool is_among(const std::vector<TokenId>& tokens, TokenId token) {
  return std::ranges::find(tokens, token) != tokens.end();
}

/// The tokens whose text the output carries on.
std::span<const TokenId> continued_by(const Rules& rules, std::span<const TokenId> prompt) {
  return prompt.first(rules.continues_prompt ? prompt.size() : 0);
}

template <class Vector>
void copy_tail(const Vector& from, std::size_t shared, Vector& to) {
  shared = std::min(shared, from.size());
  to.resize(shared);
  to.insert(to.end(), from.begin() + static_cast<std::ptrdiff_t>(shared), from.end());
}

}  // namespace

PositionLogprobs logprobs_of(const Pick& pick) {
  PositionLogprobs position{.chosen = {pick.token, pick.logprob}};
  position.top.reserve(pick.top.size());
  for (const RankedToken& ranked : pick.top) position.top.push_back({ranked.token, ranked.logprob});
  return position;
}

Sequence::Sequence(const Rules& rules, const Vocabulary& vocabulary, std::vector<TokenId> prompt)
    : rules_(&rules),
      tokens_(std::move(prompt)),
      prompt_length_(length()),
      penalties_(rules, tokens_),
      text_(vocabulary, rules.params, continued_by(rules, tokens_)),
      thinking_(rules, vocabulary, tokens_) {
  if (!rules.grammar) return;
  const auto has_no_text = [&](TokenId token) { return vocabulary.is_special(token); };
  cursor_.emplace(*rules.grammar, std::ranges::all_of(continued_by(rules, tokens_), has_no_text));
  cursor_->skip_prefill(rules.prefill);
}

Sequence Sequence::as_choice(int choice) const {
  Sequence copy = *this;
  copy.choice_ = choice;
  return copy;
}

void Sequence::become(const Sequence& relative) {
  const std::size_t shared =
      std::ranges::mismatch(output(), relative.output()).in1 - output().begin();
  copy_tail(relative.tokens_, prompt_length_ + shared, tokens_);
  copy_tail(relative.logprobs_, shared, logprobs_);
  copy_tail(relative.drafted_, shared, drafted_);
  choice_ = relative.choice_;
  penalties_ = relative.penalties_;
  text_ = relative.text_;
  cursor_ = relative.cursor_;
  thinking_ = relative.thinking_;
  summed_logprob_ = relative.summed_logprob_;
  finish_ = relative.finish_;
}

Draw Sequence::next_draw(int logit_row, int ahead) {
  NoiseKey noise = next_noise();
  noise.position += ahead;
  Draw draw{.logit_row = logit_row,
            .repetition_penalty = rules_->repetition_penalty,
            .filter = rules_->filter,
            .noise = noise,
            .want_logprobs = rules_->params.logprobs.has_value(),
            .top_count = rules_->params.logprobs.value_or(0)};
  if (must_close_thinking()) {
    draw.allowed = thinking_.mask();  // And no edits, since one might ban the only token left.
    return draw;
  }
  // Short of its form the output cannot stop, and the form may need a token that would be banned.
  const bool form_decides = cursor_ && (!cursor_->complete() || cursor_->closed());
  draw.edits = penalties_.edits(tokens_, may_stop() || form_decides);
  draw.allowed = rules_->allowed;
  if (cursor_) draw.allowed = cursor_->allowed(!rules_->eos_tokens.empty());
  return draw;
}

bool Sequence::can_draw_ahead() const {
  return may_stop() && !cursor_ && thinking_.is_over() && !penalties_.depend_on_output();
}

std::span<const TokenId> Sequence::forced() const {
  if (must_close_thinking()) return thinking_.due();
  return cursor_ ? cursor_->forced() : std::span<const TokenId>();
}

// The constraint comes first: the marker waits until it may be written.
bool Sequence::must_close_thinking() const {
  const std::span<const TokenId> due = thinking_.due();
  if (due.empty() || !cursor_) return !due.empty();
  grammar::Cursor trial = *cursor_;
  return std::ranges::all_of(due, [&](TokenId token) { return trial.advance(token); });
}

NoiseKey Sequence::next_noise() const {
  return {.seed = rules_->seed,
          .choice = static_cast<std::uint32_t>(choice_),
          .position = static_cast<std::uint32_t>(generated())};
}

void Sequence::append(const Pick& pick) {
  if (pick.failed) return end(FinishDetail::error);
  const std::optional<FinishDetail> stop =
      cursor_ ? spell_under_constraint(pick.token) : spell(pick.token);
  tokens_.push_back(pick.token);
  drafted_.push_back(false);
  penalties_.add(pick.token);
  thinking_.add(pick.token);
  if (rules_->params.logprobs) logprobs_.push_back(logprobs_of(pick));
  summed_logprob_ += pick.logprob;
  if (stop || remaining() == 0) end(stop.value_or(rules_->at_limit));
}

void Sequence::end(FinishDetail reason) {
  if (!finish_) text_.close();
  finish_ = reason;
}

// Adds the token's text, and tells whether the token is a reason to stop.
std::optional<FinishDetail> Sequence::spell(TokenId token) {
  if (is_among(rules_->eos_tokens, token)) return FinishDetail::eos;
  if (is_among(rules_->params.stop_token_ids, token)) {
    if (rules_->params.include_stop_str_in_output) text_.push(token, false);
    return FinishDetail::stop_token;
  }
  return text_.push(token, may_stop()) ? std::optional(FinishDetail::stop_string) : std::nullopt;
}

// The same, but nothing is a reason to stop unless the output that is left has its form.
std::optional<FinishDetail> Sequence::spell_under_constraint(TokenId token) {
  const bool was_complete = cursor_->complete();
  const bool is_eos = is_among(rules_->eos_tokens, token);
  if (is_eos && was_complete) return FinishDetail::eos;
  if (!cursor_->advance(token)) return FinishDetail::error;
  if (is_eos && cursor_->complete() && may_stop()) return FinishDetail::eos;

  if (may_stop() && is_among(rules_->params.stop_token_ids, token)) {
    // A special token has no text, so the output is the same with it and without.
    const bool whole = cursor_->complete_after_bytes().empty() ? was_complete || cursor_->complete()
                       : rules_->params.include_stop_str_in_output ? cursor_->complete()
                                                                   : was_complete;
    if (whole) return spell(token);
  }
  if (text_.push_within_form(token, may_stop(), was_complete, *cursor_)) {
    return FinishDetail::stop_string;
  }
  // Only EOS could follow, so it is not waited for.
  return cursor_->closed() ? std::optional(FinishDetail::eos) : std::nullopt;
}

}  // namespace paceline
