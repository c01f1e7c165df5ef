#include "draft/suffix_index.h"

#include <algorithm>
#include <bit>

#include "backend/sampling.h"

namespace paceline {
namespace {

constexpr int kNowhere = -1;
constexpr int kPlacesTried = 12;

}  // namespace

std::size_t SuffixIndex::bucket(std::span<const TokenId> ending) const {
  std::uint64_t hash = 0;
  for (const TokenId token : ending)
    hash = (hash + static_cast<std::uint32_t>(token)) * kGoldenGamma;
  return mix_bits(hash) & (chains_[0].latest.size() - 1);
}

void SuffixIndex::link(int position) {
  for (std::size_t i = 0; i < kOrders.size(); ++i) {
    if (position < kOrders[i] || tokens_[position] == kBreak) continue;
    int& latest = chains_[i].latest[bucket(tokens().first(position).last(kOrders[i]))];
    chains_[i].earlier[position] = latest;
    latest = position;
  }
}

void SuffixIndex::append(std::span<const TokenId> tokens) {
  int linked = static_cast<int>(tokens_.size());
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  if (tokens_.size() > chains_[0].latest.size()) {
    const std::size_t capacity = std::bit_ceil(tokens_.size() + 256);
    for (Chains& chains : chains_) {
      chains.latest.assign(capacity, kNowhere);
      chains.earlier.resize(capacity);
    }
    linked = 0;
  }
  for (; linked < std::ssize(tokens_); ++linked) link(linked);
}

void SuffixIndex::find(std::span<const TokenId> context, std::vector<Match>& matches) const {
  matches.clear();
  if (tokens_.empty()) return;
  for (std::size_t i = 0; i < kOrders.size() && matches.size() < 3; ++i) {
    if (std::ssize(context) < kOrders[i]) continue;
    int position = chains_[i].latest[bucket(context.last(kOrders[i]))];
    for (int tried = 0; tried < kPlacesTried && position != kNowhere; ++tried) {
      const int most = std::min({kLongestMatch, position, static_cast<int>(context.size())});
      int length = 0;
      while (length < most && tokens_[position - 1 - length] == context.rbegin()[length]) ++length;
      // Longer matches belong to the order before.
      if (length >= kOrders[i] && (i == 0 || length < kOrders[i - 1]))
        matches.push_back({position, length});
      position = chains_[i].earlier[position];
    }
  }
}

}  // namespace paceline
