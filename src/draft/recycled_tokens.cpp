#include "draft/recycled_tokens.h"

#include <algorithm>
#include <cmath>

namespace paceline {
namespace {

constexpr std::size_t kRecycledEntries = 1 << 16;
/// The least weight of the latest distribution, so that an entry follows the text at hand.
constexpr float kFreshness = 0.2F;
/// How much a pair's entry counts beside its last token's.
constexpr float kPairWeight = 0.75F;

void add_weight(std::vector<Candidate>& candidates, TokenId token, float weight) {
  if (!(weight > 0)) return;
  const auto found = std::ranges::find(candidates, token, &Candidate::token);
  if (found == candidates.end()) return candidates.push_back({token, weight});
  found->probability += weight;
}

}  // namespace

std::size_t RecycledTokens::place(TokenId previous, TokenId last) {
  const std::uint64_t pair =
      std::uint64_t{static_cast<std::uint32_t>(previous)} << 32 | static_cast<std::uint32_t>(last);
  return mix_bits(pair) % kRecycledEntries;
}

const RecycledTokens::Entry* RecycledTokens::find(TokenId previous, TokenId last) const {
  if (entries_.empty()) return nullptr;
  const Entry& entry = entries_[place(previous, last)];
  return entry.heard > 0 && entry.previous == previous && entry.last == last ? &entry : nullptr;
}

void RecycledTokens::learn(TokenId previous, TokenId last, std::span<const RankedToken> best) {
  entries_.resize(kRecycledEntries);
  blend_into(previous, last, best);
  blend_into(kAnyToken, last, best);
}

void RecycledTokens::blend_into(TokenId previous, TokenId last, std::span<const RankedToken> best) {
  Entry& entry = entries_[place(previous, last)];
  if (find(previous, last) == nullptr) entry = {.previous = previous, .last = last};
  if (static_cast<float>(entry.heard) * kFreshness < 1) ++entry.heard;
  const float fresh = 1 / static_cast<float>(entry.heard);

  blended_.clear();
  for (const auto [token, probability] : entry.best)
    add_weight(blended_, token, (1 - fresh) * probability);
  for (const RankedToken& ranked : best)
    add_weight(blended_, ranked.token, fresh * std::exp(ranked.logprob));
  std::ranges::sort(blended_, std::greater{}, &Candidate::probability);
  blended_.resize(entry.best.size());
  std::ranges::copy(blended_, entry.best.begin());
}

bool RecycledTokens::recall(TokenId previous, TokenId last,
                            std::vector<Candidate>& candidates) const {
  candidates.clear();
  const auto add = [&](const Entry* entry, float weight) {
    if (entry == nullptr) return;
    for (const auto [token, probability] : entry->best)
      add_weight(candidates, token, weight * probability);
  };
  const Entry* pair = find(previous, last);
  add(pair, kPairWeight);
  add(find(kAnyToken, last), pair != nullptr ? 1 - kPairWeight : 1);
  std::ranges::sort(candidates, std::greater{}, &Candidate::probability);
  return pair != nullptr;
}

}  // namespace paceline
