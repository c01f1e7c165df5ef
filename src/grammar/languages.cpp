#include "grammar/languages.h"

#include <algorithm>
#include <utility>

#include "support/unicode.h"

namespace paceline::grammar {

std::vector<SymbolRange> other_characters(std::vector<SymbolRange> ranges) {
  ranges.push_back({kAllCharacters[0].high + 1, kAllCharacters[1].low - 1});
  ranges.push_back({kLastCharacter + 1, kLastCharacter + 1});
  std::ranges::sort(ranges, {}, &SymbolRange::low);
  std::vector<SymbolRange> others;
  Symbol next = 0;
  for (const auto [low, high] : ranges) {
    if (low > next) others.push_back({next, low - 1});
    next = std::max<Symbol>(next, high + 1);
  }
  return others;
}

Dfa one_of_texts(std::span<const std::string> texts, Effort& effort) {
  Nfa nfa(effort);
  for (const std::string& text : texts) nfa.accept(nfa.add_text(0, text));
  return nfa.determinize();
}

Dfa texts_of_length(int least, int most, Effort& effort) {
  if (least > most) return one_of_texts({}, effort);
  Dfa dfa;
  const int last = most == kUnbounded ? least : most;
  for (int length = 0; length <= last; ++length) {
    effort.add_state(length);
    dfa.states.push_back({.accepting = length >= least});
    if (length == most) break;
    for (const auto [low, high] : kAllCharacters) {
      dfa.states.back().edges.push_back({low, high, std::min(length + 1, last)});
    }
  }
  return dfa;
}

Dfa texts_of_period(int remainder, int period, Effort& effort) {
  Dfa dfa = texts_of_length(period - 1, kUnbounded, effort);
  for (Dfa::Edge& edge : dfa.states.back().edges) edge.target = 0;
  dfa.states.back().accepting = false;
  dfa.states[remainder].accepting = true;
  return dfa;
}

Dfa followed_by(const Dfa& language, std::u32string_view ending, Effort& effort) {
  Nfa nfa(effort);
  nfa.accept(nfa.add_symbols(nfa.add_language(0, language), ending));
  return nfa.determinize();
}

Dfa intersection(const Dfa& a, const Dfa& b, Effort& effort) {
  Nfa both(effort);
  std::vector<std::pair<int, int>> pairs = {{0, 0}};
  std::unordered_map<std::uint64_t, int> ids = {{Dfa::pair(0, 0), 0}};
  for (int state = 0; state < std::ssize(pairs); ++state) {
    const Dfa::State& left = a.states[pairs[state].first];
    const Dfa::State& right = b.states[pairs[state].second];
    if (left.accepting && right.accepting) both.accept(state);
    effort.spend(left.edges.size());
    for (const Dfa::Edge& x : left.edges) {
      for (auto y = right.edge_from(x.low); y != right.edges.end() && y->low <= x.high; ++y) {
        const auto [entry, is_new] = ids.try_emplace(Dfa::pair(x.target, y->target));
        if (is_new) {
          entry->second = both.add_beside(0);
          pairs.emplace_back(x.target, y->target);
        }
        both.add_edge(state, {std::max(x.low, y->low), std::min(x.high, y->high)}, entry->second);
      }
    }
  }
  return both.determinize();
}

Dfa complement(const Dfa& language, Effort& effort) {
  Nfa nfa(effort);
  const int outside = static_cast<int>(language.states.size());
  for (int state = 0; state < outside; ++state) nfa.add_beside(0);
  for (int state = 0; state < outside; ++state) {
    std::vector<SymbolRange> read;
    for (const Dfa::Edge& edge : language.states[state].edges) {
      read.push_back({edge.low, edge.high});
      nfa.add_edge(state, read.back(), edge.target);
    }
    for (const SymbolRange range : other_characters(read)) nfa.add_edge(state, range, outside);
    if (!language.states[state].accepting) nfa.accept(state);
  }
  for (const SymbolRange range : kAllCharacters) nfa.add_edge(outside, range, outside);
  nfa.accept(outside);
  return nfa.determinize();
}

bool contains(const Dfa& language, std::string_view text) {
  int state = 0;
  for (std::size_t offset = 0; offset < text.size();) {
    const auto [code, size] = character_at(text, offset);
    const Dfa::Edge* edge = language.states[state].edge_for(code);
    if (edge == nullptr) return false;
    state = edge->target;
    offset += size;
  }
  return language.states[state].accepting;
}

}  // namespace paceline::grammar
