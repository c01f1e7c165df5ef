#include "grammar/grammar.h"

#include <algorithm>
#include <optional>
#include <set>

#include "grammar/languages.h"

namespace paceline::grammar {
namespace {

/// One grammar's masks start afresh at this size.
constexpr std::size_t kMaskCacheBytes = std::size_t{16} << 20;
constexpr std::size_t kMaxFrontier = 256;

std::vector<SymbolRange> plain_characters() {
  std::vector<SymbolRange> others = {{0, ' ' - 1}};
  for (const Symbol symbol : TokenIndex::kNotPlain) others.push_back({symbol, symbol});
  return other_characters(others);
}

/// Adds the states that a plain character leads to when it brings the count to `count`. Returns
/// whether every such character is taken, or nothing if a mere set of states cannot tell.
std::optional<bool> follow_plain(const Dfa& dfa, const Dfa::State& state, int count,
                                 std::vector<int>& next) {
  if (state.other_way >= 0 || state.place == Place::container) return std::nullopt;
  static const std::vector<SymbolRange> plain = plain_characters();
  bool takes_all = true;
  for (auto [low, high] : plain) {
    for (auto edge = state.edge_from(low); edge != state.edges.end() && edge->low <= high; ++edge) {
      const int target = dfa.enter(edge->target, count);
      if (edge->calls || (target >= 0 && dfa.states[target].returns())) return std::nullopt;
      if (target < 0) continue;
      takes_all &= edge->low <= low;
      low = edge->high + 1;
      next.push_back(target);
    }
    takes_all &= low > high;
  }
  return takes_all;
}

/// The length up to which every plain token may follow `start`, provided that no longer one may.
std::optional<int> plain_run(const Dfa& dfa, const Position& start) {
  if (start.inside_character() || start.within == Position::Within::padding) return std::nullopt;
  std::vector<int> frontier = {start.state};
  for (int length = 0; length < TokenIndex::kLongestPlain; ++length) {
    std::vector<int> next;
    bool takes_all = true;
    for (const int state : frontier) {
      const auto all = follow_plain(dfa, dfa.states[state], start.count + length + 1, next);
      if (!all) return std::nullopt;
      takes_all &= *all;
    }
    if (next.empty()) return length;
    std::ranges::sort(next);
    next.erase(std::unique(next.begin(), next.end()), next.end());
    if (!takes_all || next.size() > kMaxFrontier) return std::nullopt;
    frontier = std::move(next);
  }
  return TokenIndex::kLongestPlain;
}

/// Allows the tokens of a trie that a reader takes.
class TrieWalk {
 public:
  TrieWalk(const TokenTrie& trie, ByteReader& reader, TokenMask& mask)
      : trie_(trie), reader_(reader), mask_(mask) {}

  /// The tokens below `node`, whose own byte led to `at`.
  void below(int node, const Position& at) {
    for (int child = node + 1; child < trie_.node(node).end; child = trie_.node(child).end) {
      Position next = at;
      if (!reader_.read_byte(next, trie_.node(child).byte)) continue;
      for (const TokenId token : trie_.tokens(child)) allow(mask_, token);
      if (trie_.node(child).end > child + 1) every_way_below(child, next);
    }
  }

  void every_way_below(int node, Position at) {
    const Dfa::State& state = reader_.state(at);
    if (state.returns()) return exits_.push_back({node, at.state});
    // Ways that part may meet again, and would then double with every turn.
    const bool parts = state.other_way >= 0 && !at.inside_character();
    if (parts && !partings_.emplace(node, at.state, at.caller, at.count).second) return;
    do {
      below(node, at);
    } while (reader_.take_other_way(at));
  }

  /// The nodes and states at which it stopped, for want of a caller to return to.
  const std::vector<std::pair<int, int>>& exits() const { return exits_; }

 private:
  const TokenTrie& trie_;
  ByteReader& reader_;
  TokenMask& mask_;
  std::vector<std::pair<int, int>> exits_;
  std::set<std::tuple<int, int, int, int>> partings_;
};

}  // namespace

Grammar::StateMask Grammar::explore(Position at) const {
  at.caller = -1;
  const std::optional<int> run = plain_run(dfa_, at);
  StateMask found{.allowed = tokens_->plain_up_to[run.value_or(0)],
                  .trie = run ? &tokens_->not_plain : &tokens_->all};
  ByteReader reader(dfa_);
  TrieWalk walk(*found.trie, reader, found.allowed);
  walk.below(0, at);
  for (const auto& [node, state] : walk.exits()) found.exits.push_back({node, state});

  const Dfa::State& state = dfa_.states[at.state];
  if (state.edge_from(kFirstToken) == state.edges.end()) return found;
  for (const TokenId token : tokens_->not_text) {
    if (Position next = at; reader.read_token(next, token)) allow(found.allowed, token);
  }
  return found;
}

void Grammar::find_tokens(ByteReader& reader, const Position& at, TokenMask& mask) const {
  const auto finish = [&](const StateMask& known) {
    std::ranges::transform(mask, known.allowed, mask.begin(), std::bit_or{});
    const int frames = reader.frames();
    TrieWalk walk(*known.trie, reader, mask);
    for (const auto [node, state] : known.exits) {
      Position after{.state = state, .caller = at.caller};
      reader.leave_rule(after);
      walk.every_way_below(node, after);
    }
    reader.keep_frames(frames);
  };
  // Few tokens can finish a character, so those masks are not worth keeping.
  if (at.inside_character()) return finish(explore(at));

  // Counts from which no token could reach a limit all have the same mask.
  Position like = at;
  if (at.count + tokens_->longest <= dfa_.states[at.state].least_limit) like.count = 0;
  const std::tuple key(like.state, like.count, like.within);
  const std::lock_guard lock(mutex_);
  auto known = masks_.find(key);
  if (known == masks_.end()) {
    if (masks_.size() * mask.size() * sizeof(mask[0]) >= kMaskCacheBytes) masks_.clear();
    known = masks_.emplace(key, explore(like)).first;
  }
  finish(known->second);
}

}  // namespace paceline::grammar
