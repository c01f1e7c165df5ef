#include "draft/trial.h"

#include <algorithm>

#include "draft/opinions.h"

namespace paceline {
namespace {

constexpr int kHitsToPass = 2;
constexpr float kChanceToPass = 0.2F;
constexpr int kHopefulTries = 6;
constexpr int kTriesToFail = 24;
constexpr int kTriesForEachHitToFail = 20;

}  // namespace

bool Trial::is_passed() {
  passed_ |=
      record_.hits() >= kHitsToPass && record_.chance(Opinions::kUsualChance) > kChanceToPass;
  return passed_;
}

bool Trial::is_hopeful() const { return record_.hits() > 0 && record_.tries() < kHopefulTries; }

bool Trial::has_just_failed() {
  if (failed_) return false;
  failed_ =
      record_.tries() >= kTriesToFail && record_.hits() * kTriesForEachHitToFail <= record_.tries();
  return failed_;
}

void Trial::witness(GuessTree& tree, int parent, TokenId token) {
  tree.report(parent, token, Opinions::kUsualChance, record_);
}

void Trial::glimpse_at(const SequenceView& sequence) {
  glimpsed_ = sequence.id;
  skipped_ =
      std::max(static_cast<int>(sequence.tokens.size()) / kBlockTokens - 1, 0) * kBlockTokens;
  // Some models are lost without the token that starts a text.
  tokens_.assign(1, sequence.tokens.front());
}

const SequenceView& Trial::glimpse_of(const SequenceView& sequence) {
  const std::span<const TokenId> news = sequence.tokens.subspan(skipped_ + tokens_.size());
  tokens_.insert(tokens_.end(), news.begin(), news.end());
  glimpse_ = sequence;
  glimpse_.id = kGlimpseId;
  glimpse_.tokens = tokens_;
  glimpse_.prompt_length = std::max(sequence.prompt_length - skipped_, 0);
  glimpse_.blocks = sequence.blocks.subspan(
      std::min<std::size_t>(skipped_ / kBlockTokens, sequence.blocks.size()));
  glimpse_.computed = std::max(sequence.computed - skipped_, 0);
  return glimpse_;
}

}  // namespace paceline
