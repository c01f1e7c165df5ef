#include "decode/sequence.h"

#include <algorithm>
#include <utility>

namespace paceline {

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
      text_(vocabulary, rules.params,
            std::span(tokens_).first(rules.continues_prompt ? tokens_.size() : 0)) {
  if (rules.grammar) cursor_.emplace(*rules.grammar);
}

Sequence Sequence::as_choice(int choice) const {
  Sequence copy = *this;
  copy.choice_ = choice;
  return copy;
}

Draw Sequence::next_draw(int logit_row, int ahead) {
  NoiseKey noise = next_noise();
  noise.position += ahead;
  return {.logit_row = logit_row,
          .edits = penalties_.edits(tokens_, may_stop()),
          .repetition_penalty = rules_->repetition_penalty,
          .filter = rules_->filter,
          .noise = noise,
          .want_logprobs = rules_->params.logprobs.has_value(),
          .top_count = rules_->params.logprobs.value_or(0),
          .allowed = cursor_ ? cursor_->allowed(!rules_->eos_tokens.empty())
                             : std::span<const std::uint64_t>()};
}

NoiseKey Sequence::next_noise() const {
  return {.seed = rules_->seed,
          .choice = static_cast<std::uint32_t>(choice_),
          .position = static_cast<std::uint32_t>(generated())};
}

void Sequence::append(const Pick& pick) {
  if (pick.failed) return end(FinishDetail::error);
  const std::optional<FinishDetail> stop = spell(pick.token);
  tokens_.push_back(pick.token);
  drafted_.push_back(false);
  penalties_.add(pick.token);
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
  const auto is_among = [&](const std::vector<TokenId>& tokens) {
    return std::ranges::find(tokens, token) != tokens.end();
  };
  if (is_among(rules_->eos_tokens)) return FinishDetail::eos;
  if (is_among(rules_->params.stop_token_ids)) {
    if (rules_->params.include_stop_str_in_output) text_.push(token, false);
    return FinishDetail::stop_token;
  }
  if (text_.push(token, may_stop())) return FinishDetail::stop_string;
  if (!cursor_) return std::nullopt;
  if (!cursor_->advance(token)) return FinishDetail::error;
  // Only EOS could follow, so it is not waited for.
  return cursor_->closed() ? std::optional(FinishDetail::eos) : std::nullopt;
}

}  // namespace paceline
