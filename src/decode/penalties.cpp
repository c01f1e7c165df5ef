#include "decode/penalties.h"

#include <algorithm>
#include <limits>

namespace paceline {
namespace {

template <class Edits>
auto place_of(Edits& edits, TokenId token) {
  return std::ranges::lower_bound(edits, token, {}, &LogitEdit::token);
}

}  // namespace

Penalties::Penalties(const Rules& rules, std::span<const TokenId> prompt)
    : rules_(&rules), prompt_length_(prompt.size()) {
  if (rules.repetition_penalty != 1) {
    std::vector<TokenId> sorted(prompt.begin(), prompt.end());
    std::ranges::sort(sorted);  // So that each insertion is at the end.
    for (const TokenId token : sorted) edits_[find_or_insert(token)].repeated = true;
  }
  for (const auto& [token, bias] : rules.params.logit_bias) {
    edits_[find_or_insert(token)].bias = bias;
  }
  for (const TokenId token : rules.suppressed_tokens) {
    edits_[find_or_insert(token)].penalty = std::numeric_limits<float>::infinity();
  }
}

void Penalties::add(TokenId token) {
  if (!counts_tokens()) return;
  const std::size_t index = find_or_insert(token);
  const auto count = static_cast<float>(++counts_[index]);
  edits_[index].repeated = true;
  edits_[index].penalty =
      rules_->params.frequency_penalty * count + rules_->params.presence_penalty;
}

std::span<const LogitEdit> Penalties::edits(std::span<const TokenId> tokens, bool may_stop) {
  if (may_stop && !bans_by_past()) return edits_;
  with_bans_ = edits_;
  if (!may_stop) {
    for (const TokenId token : rules_->eos_tokens) ban(token);
    for (const TokenId token : rules_->params.stop_token_ids) ban(token);
  }
  ban_repeated_ngrams(tokens);
  ban_bad_words(tokens.subspan(prompt_length_));
  return with_bans_;
}

LogitEdit Penalties::edit_of(TokenId token) const {
  const auto place = place_of(edits_, token);
  return place != edits_.end() && place->token == token ? *place : LogitEdit{.token = token};
}

bool Penalties::depend_on_output() const { return counts_tokens() || bans_by_past(); }

bool Penalties::bans_by_past() const {
  return rules_->params.no_repeat_ngram_size > 0 || !rules_->bad_words.empty();
}

bool Penalties::counts_tokens() const {
  return rules_->repetition_penalty != 1 || rules_->params.presence_penalty != 0 ||
         rules_->params.frequency_penalty != 0;
}

std::size_t Penalties::find_or_insert(TokenId token) {
  const auto place = place_of(edits_, token);
  const auto index = place - edits_.begin();
  if (place == edits_.end() || place->token != token) {
    edits_.insert(place, {.token = token});
    counts_.insert(counts_.begin() + index, 0);
  }
  return index;
}

void Penalties::ban(TokenId token) {
  auto place = place_of(with_bans_, token);
  if (place == with_bans_.end() || place->token != token) {
    place = with_bans_.insert(place, {.token = token});
  }
  place->penalty = std::numeric_limits<float>::infinity();
}

void Penalties::ban_repeated_ngrams(std::span<const TokenId> tokens) {
  const std::size_t size = rules_->params.no_repeat_ngram_size;
  if (size == 0 || tokens.size() < size) return;
  const auto begun = tokens.last(size - 1);
  for (std::size_t start = 0; start + size <= tokens.size(); ++start) {
    if (std::ranges::equal(tokens.subspan(start, size - 1), begun)) ban(tokens[start + size - 1]);
  }
}

void Penalties::ban_bad_words(std::span<const TokenId> output) {
  for (const std::span<const TokenId> word : rules_->bad_words) {
    const auto start = word.first(word.size() - 1);
    if (start.size() <= output.size() && std::ranges::equal(start, output.last(start.size()))) {
      ban(word.back());
    }
  }
}

}  // namespace paceline
