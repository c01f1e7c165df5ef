#include "grammar/automaton.h"

#include <algorithm>

#include "support/unicode.h"

namespace paceline::grammar {

std::vector<Dfa::Edge>::const_iterator Dfa::State::edge_from(Symbol symbol) const {
  return std::ranges::lower_bound(edges, symbol, {}, &Edge::high);
}

const Dfa::Edge* Dfa::State::edge_for(Symbol symbol) const {
  const auto edge = edge_from(symbol);
  return edge != edges.end() && edge->low <= symbol ? &*edge : nullptr;
}

int Nfa::add_state(State state) {
  effort_.add_state(states_.size());
  states_.push_back(std::move(state));
  return static_cast<int>(states_.size()) - 1;
}

int Nfa::add_beside(int sibling) {
  const State& like = states_[sibling];
  return add_state({.place = like.place, .limit = like.limit, .least_limit = like.least_limit});
}

int Nfa::add_after(int from) {
  const int to = add_beside(from);
  link(from, to);
  return to;
}

Nfa::Rule Nfa::add_container(Symbol opener, int most_commas) {
  const int start =
      add_state({.place = Place::container, .limit = most_commas, .least_limit = most_commas});
  const int exit = add_beside(start);
  accept(exit);
  return {{opener, Place::container}, start, exit};
}

Nfa::Rule Nfa::add_string(RuleKind kind, const Dfa& language, int most_symbols) {
  const int start = add_state({.place = kind.place, .limit = most_symbols});
  const Rule rule{kind, start, add_language(start, language)};
  accept(rule.exit);
  if (most_symbols == kUnbounded) return rule;

  // A state may be entered only while there is room left to finish from it.
  const std::vector<int> distances = distances_to_end(language);
  if (distances[0] > most_symbols) states_[start].links.clear();
  const int least_limit = most_symbols - std::ranges::max(distances);
  for (int state = 0; state < std::ssize(distances); ++state) {
    State& copy = states_[rule.exit + 1 + state];
    copy.limit = most_symbols - distances[state];
    copy.least_limit = least_limit;
  }
  return rule;
}

void Nfa::link(int from, int to) {
  effort_.spend(4);
  states_[from].links.push_back(to);
}

void Nfa::add_edge(int from, SymbolRange range, int to) {
  effort_.spend(4);
  states_[from].edges.push_back({range.low, range.high, to});
}

void Nfa::add_call(int from, const Rule& rule, int to) {
  effort_.spend(4);
  states_[from].calls.push_back({rule, to});
}

int Nfa::add_symbol(int from, Symbol symbol) {
  const int to = add_beside(from);
  add_edge(from, symbol, to);
  return to;
}

int Nfa::add_symbols(int from, std::u32string_view symbols) {
  for (const Symbol symbol : symbols) from = add_symbol(from, symbol);
  return from;
}

int Nfa::add_text(int from, std::string_view text) {
  for (std::size_t offset = 0; offset < text.size();) {
    const auto [code, size] = character_at(text, offset);
    from = add_symbol(from, code);
    offset += size;
  }
  return from;
}

int Nfa::add_language(int from, const Dfa& language) {
  const int end = add_beside(from);
  const int first = end + 1;
  for (const Dfa::State& state : language.states) {
    const int copy = add_beside(from);
    for (const Dfa::Edge& edge : state.edges) {
      add_edge(copy, {edge.low, edge.high}, first + edge.target);
    }
    if (state.accepting) link(copy, end);
  }
  link(from, first);
  return end;
}

std::vector<int> distances_to_end(const Dfa& language) {
  std::vector<std::vector<int>> sources(language.states.size());
  std::vector<int> distances(language.states.size(), kUnbounded);
  std::vector<int> queue;
  for (int state = 0; state < std::ssize(language.states); ++state) {
    for (const Dfa::Edge& edge : language.states[state].edges)
      sources[edge.target].push_back(state);
    if (!language.states[state].accepting) continue;
    distances[state] = 0;
    queue.push_back(state);
  }
  for (std::size_t next = 0; next < queue.size(); ++next) {
    for (const int source : sources[queue[next]]) {
      if (distances[source] != kUnbounded) continue;
      distances[source] = distances[queue[next]] + 1;
      queue.push_back(source);
    }
  }
  return distances;
}

}  // namespace paceline::grammar
