#include "decode/thinking_budget.h"

#include <algorithm>

#include "base/numbers.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

/// Longest tokens first. Of two that are spelled alike the later is the special one, or the one
/// that is no fallback byte.
std::vector<TokenId> spell_marker(std::string_view marker, const Vocabulary& vocabulary, int size) {
  std::vector<TokenId> tokens;
  for (std::string_view rest = marker; !rest.empty();) {
    std::size_t longest = 0;
    tokens.emplace_back();
    for (TokenId token = 0; token < size; ++token) {
      const std::string_view bytes = vocabulary.bytes(token);
      if (bytes.size() < longest || !rest.starts_with(bytes)) continue;
      longest = bytes.size();
      tokens.back() = token;
    }
    if (longest == 0) {
      fail(ErrorKind::invalid_argument, "this model has no tokens for thinking.close, which is {}",
           quote_for_error(marker));
    }
    rest.remove_prefix(longest);
  }
  return tokens;
}

bool ends_with_marker(std::span<const TokenId> prompt, std::string_view marker,
                      const Vocabulary& vocabulary) {
  constexpr std::size_t kMostBlankTokens = 4;
  std::string tail =
      vocabulary.decode(prompt.last(std::min(prompt.size(), marker.size() + kMostBlankTokens)));
  tail.erase(tail.find_last_not_of(kBlanks) + 1);
  return tail.ends_with(marker.substr(0, marker.find_last_not_of(kBlanks) + 1));
}

}  // namespace

ThinkingBudget::ThinkingBudget(const Rules& rules, const Vocabulary& vocabulary,
                               std::span<const TokenId> prompt)
    : rules_(&rules), vocabulary_(&vocabulary) {
  const SamplingParams& params = rules.params;
  // Any other constraint holds from the first token, so what looks like thinking is the answer.
  const bool may_think =
      !params.constraint || params.constraint->kind == Constraint::Kind::structural_tag;
  if (!params.thinking_token_budget || !may_think) return;
  closing_ = spell_marker(params.thinking.close, vocabulary, rules.vocabulary);
  const bool is_open =
      params.thinking.starts_open || ends_with_marker(prompt, params.thinking.open, vocabulary);
  phase_ = is_open ? Phase::thinking : Phase::before;
}

void ThinkingBudget::add(TokenId token) {
  if (is_over()) return;
  const ThinkingMarkers& markers = rules_->params.thinking;
  recent_ += vocabulary_->bytes(token);
  if (phase_ == Phase::thinking) {
    ++spent_;
    written_ = token == closing_[written_] ? written_ + 1 : token == closing_[0] ? 1 : 0;
  } else {
    if (!markers.open.starts_with(recent_)) recent_.erase(0, recent_.find_first_not_of(kBlanks));
    if (!recent_.starts_with(markers.open)) {
      if (!markers.open.starts_with(recent_)) phase_ = Phase::over;
      return;
    }
    recent_.erase(0, markers.open.size());
    phase_ = Phase::thinking;
  }
  if (recent_.find(markers.close) != std::string::npos) phase_ = Phase::over;
  recent_.erase(0, recent_.size() - std::min(recent_.size(), markers.close.size()));
}

std::span<const TokenId> ThinkingBudget::due() const {
  if (phase_ != Phase::thinking || spent_ < *rules_->params.thinking_token_budget) return {};
  return std::span(closing_).subspan(written_);
}

std::span<const std::uint64_t> ThinkingBudget::mask() {
  const TokenId token = due().front();
  mask_.assign(divide_up(rules_->vocabulary, 64), 0);
  mask_[token / 64] = std::uint64_t{1} << token % 64;
  return mask_;
}

}  // namespace paceline
