#include "grammar/grammar.h"

#include <algorithm>
#include <optional>

namespace paceline::grammar {
namespace {

/// One grammar's masks start afresh at this size.
constexpr std::size_t kMaskCacheBytes = std::size_t{16} << 20;
constexpr std::size_t kMaxFrontier = 256;

constexpr SymbolRange kPlainCharacters[] = {
    {' ', '"' - 1}, {'"' + 1, '\\' - 1}, {'\\' + 1, kAllCharacters[0].high}, kAllCharacters[1]};

/// The length up to which every plain token may follow `start`, provided that no longer one may.
std::optional<int> plain_run(const Dfa& dfa, int start) {
  std::vector<int> frontier = {start};
  for (int length = 0; length < TokenIndex::kLongestPlain; ++length) {
    std::vector<int> next;
    bool takes_all = true;
    for (const int id : frontier) {
      const Dfa::State& state = dfa.states[id];
      for (auto [low, high] : kPlainCharacters) {
        for (auto edge = state.edge_from(low); edge != state.edges.end() && edge->low <= high;
             ++edge) {
          takes_all &= edge->low <= low;
          low = edge->high + 1;
          next.push_back(edge->target);
        }
        takes_all &= low > high;
      }
    }
    if (next.empty()) return length;
    std::ranges::sort(next);
    next.erase(std::unique(next.begin(), next.end()), next.end());
    if (!takes_all || next.size() > kMaxFrontier) return std::nullopt;
    if (next == frontier) break;
    frontier = std::move(next);
  }
  return TokenIndex::kLongestPlain;
}

/// Allows the tokens at and below `node` that the reader takes. `at` is after the node's own byte.
template <class AtExit>
void walk_trie(const TokenTrie& trie, int node, ByteReader& reader, const Position& at,
               TokenMask& mask, const AtExit& at_exit) {
  for (const TokenId token : trie.tokens(node)) allow(mask, token);
  if (reader.state(at).returns()) return at_exit(node, at.state);
  for (int child = node + 1; child < trie.node(node).end; child = trie.node(child).end) {
    Position next = at;
    if (reader.read_byte(next, trie.node(child).byte)) {
      walk_trie(trie, child, reader, next, mask, at_exit);
    }
  }
}

}  // namespace

Grammar::StateMask Grammar::explore(Position at) const {
  at.caller = -1;
  const bool between_characters = at.within == Position::Within::nothing;
  const std::optional<int> run = between_characters ? plain_run(dfa_, at.state) : std::nullopt;
  StateMask found{.allowed = tokens_->plain_up_to[run.value_or(0)],
                  .trie = run ? &tokens_->not_plain : &tokens_->all};
  ByteReader reader(dfa_);
  walk_trie(*found.trie, 0, reader, at, found.allowed, [&](int node, int state) {
    if (found.trie->node(node).end > node + 1) found.exits.push_back({node, state});
  });
  return found;
}

void Grammar::find_tokens(ByteReader& reader, const Position& at, TokenMask& mask) const {
  const auto finish = [&](const StateMask& known) {
    mask = known.allowed;
    for (const auto [node, state] : known.exits) {
      Position after{.state = state, .caller = at.caller};
      reader.leave_rule(after);
      walk_trie(*known.trie, node, reader, after, mask, [](int, int) {});
    }
    reader.rewind(at);
  };
  // Few tokens can finish a character, so those masks are not worth keeping.
  if (at.inside_character()) return finish(explore(at));

  const std::lock_guard lock(mutex_);
  const int key = at.within == Position::Within::padding ? ~at.state : at.state;
  auto known = masks_.find(key);
  if (known == masks_.end()) {
    const std::size_t bytes = tokens_->plain_up_to[0].size() * sizeof(std::uint64_t);
    if (masks_.size() * bytes >= kMaskCacheBytes) masks_.clear();
    known = masks_.emplace(key, explore(at)).first;
  }
  finish(known->second);
}

}  // namespace paceline::grammar
