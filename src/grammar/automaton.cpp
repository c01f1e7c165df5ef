#include "grammar/automaton.h"

#include <algorithm>
#include <map>

#include "support/error.h"
#include "support/unicode.h"

namespace paceline::grammar {
namespace {

constexpr std::size_t kMaxSteps = 40'000'000;
constexpr std::size_t kStepsPerState = 16;

/// The states from which an accepting one can be reached, through rules that can be finished.
std::vector<bool> find_live_states(const std::vector<Nfa::State>& states) {
  struct Way {
    int from;
    int also_needs;
    int next;  ///< The next way into the same state.
  };
  std::vector<Way> ways;
  std::vector<int> first_way(states.size(), -1);
  const auto add_way = [&](int from, int to, int also_needs) {
    ways.push_back({from, also_needs, first_way[to]});
    first_way[to] = static_cast<int>(ways.size()) - 1;
  };
  std::vector<bool> live(states.size());
  std::vector<int> found;
  for (int from = 0; from < std::ssize(states); ++from) {
    for (const Dfa::Edge& edge : states[from].edges) add_way(from, edge.target, edge.target);
    for (const int to : states[from].links) add_way(from, to, to);
    for (const auto& [rule, next] : states[from].calls) {
      add_way(from, next, rule.start);
      add_way(from, rule.start, next);
    }
    live[from] = states[from].accepting;
    if (live[from]) found.push_back(from);
  }
  while (!found.empty()) {
    const int state = found.back();
    found.pop_back();
    for (int way = first_way[state]; way >= 0; way = ways[way].next) {
      if (live[ways[way].from] || !live[ways[way].also_needs]) continue;
      live[ways[way].from] = true;
      found.push_back(ways[way].from);
    }
  }
  return live;
}

/// The subset construction: each state of the result stands for a set of the source's.
class Determinizer {
 public:
  Determinizer(const std::vector<Nfa::State>& source, Effort& effort)
      : source_(source), effort_(effort), live_(find_live_states(source)), seen_(source.size()) {}

  Dfa run() {
    intern({0});
    for (int state = 0; state < std::ssize(dfa_.states); ++state) {
      add_edges(state);
      if (dfa_.states[state].returns()) add_exit(state);
    }
    return std::move(dfa_);
  }

 private:
  using Set = std::vector<int>;
  struct SetHash {
    std::size_t operator()(const Set& set) const {
      std::size_t hash = 0;
      for (const int member : set) hash = hash * 1'000'003 + member;
      return hash;
    }
  };

  /// The state for `seeds` and all that they link to.
  int intern(const Set& seeds) {
    ++visit_;
    pending_ = seeds;
    members_.clear();
    while (!pending_.empty()) {
      effort_.spend(1);
      const int id = pending_.back();
      pending_.pop_back();
      if (!live_[id] || std::exchange(seen_[id], visit_) == visit_) continue;
      const Nfa::State& state = source_[id];
      if (state.accepting || !state.edges.empty() || !state.calls.empty()) members_.push_back(id);
      pending_.insert(pending_.end(), state.links.begin(), state.links.end());
    }
    std::ranges::sort(members_);
    const auto [entry, is_new] = ids_.try_emplace(members_, static_cast<int>(sets_.size()));
    if (is_new) {
      effort_.add_state(sets_.size());
      sets_.push_back(&entry->first);
      dfa_.states.push_back(
          {.accepting = std::ranges::any_of(members_, [&](int m) { return source_[m].accepting; }),
           .place = source_[seeds.front()].place});
    }
    return entry->second;
  }

  void add_edges(int state) {
    moves_.clear();
    std::vector<Nfa::Call> calls;
    for (const int member : *sets_[state]) {
      effort_.spend(source_[member].edges.size() + source_[member].calls.size());
      for (const Dfa::Edge& edge : source_[member].edges) {
        if (live_[edge.target]) moves_.push_back(edge);
      }
      for (const Nfa::Call& call : source_[member].calls) {
        if (!live_[call.rule.start] || !live_[call.next]) continue;
        moves_.push_back({call.rule.opener, call.rule.opener, call.rule.start, true});
        calls.push_back(call);
      }
    }
    std::vector<Dfa::Edge> edges = merge_moves();
    dfa_.states[state].edges = std::move(edges);
    if (!calls.empty()) add_caller(state, calls);
  }

  /// Cuts the moves where any of them begins or ends, and makes one edge of each piece.
  std::vector<Dfa::Edge> merge_moves() {
    std::ranges::sort(moves_, std::greater{}, &Dfa::Edge::low);
    std::vector<Dfa::Edge> edges;
    Symbol low = 0;
    while (!moves_.empty() || !open_.empty()) {
      if (open_.empty()) low = moves_.back().low;
      for (; !moves_.empty() && moves_.back().low == low; moves_.pop_back()) {
        open_.push_back(moves_.back());
      }
      Symbol high = std::ranges::min(open_, {}, &Dfa::Edge::high).high;
      if (!moves_.empty()) high = std::min<Symbol>(high, moves_.back().low - 1);
      targets_.clear();
      for (const Dfa::Edge& move : open_) targets_.push_back(move.target);
      const Dfa::Edge edge{low, high, intern(targets_), open_.front().calls};
      if (!edges.empty() && edges.back().high + 1 == low && edges.back().target == edge.target) {
        edges.back().high = high;
      } else {
        edges.push_back(edge);
      }
      std::erase_if(open_, [&](const Dfa::Edge& move) { return move.high == high; });
      low = high + 1;
    }
    return edges;
  }

  // A caller meets every exit whose first rule it calls, whichever of the two is found first.

  void add_caller(int caller, const std::vector<Nfa::Call>& calls) {
    std::map<int, Set>& nexts = nexts_[caller];
    for (const auto& [rule, next] : calls) nexts[rule.exit].push_back(next);
    for (const auto& entry : nexts) {
      Meetings& meetings = meetings_[entry.first];
      meetings.callers.push_back(caller);
      for (const int exit : meetings.exits) add_resume(caller, exit);
    }
  }

  void add_exit(int exit) {
    Meetings& meetings = meetings_[sets_[exit]->front()];
    meetings.exits.push_back(exit);
    for (const int caller : meetings.callers) add_resume(caller, exit);
  }

  void add_resume(int caller, int exit) {
    effort_.spend(kStepsPerState + sets_[exit]->size());
    const std::map<int, Set>& nexts = nexts_[caller];
    targets_.clear();
    for (const int rule_exit : *sets_[exit]) {
      const auto found = nexts.find(rule_exit);
      if (found == nexts.end()) continue;
      targets_.insert(targets_.end(), found->second.begin(), found->second.end());
    }
    dfa_.resumes[Dfa::pair(caller, exit)] = intern(targets_);
  }

  struct Meetings {
    std::vector<int> callers;
    std::vector<int> exits;
  };

  const std::vector<Nfa::State>& source_;
  Effort& effort_;
  const std::vector<bool> live_;
  Dfa dfa_;
  std::unordered_map<Set, int, SetHash> ids_;
  std::vector<const Set*> sets_;
  std::unordered_map<int, Meetings> meetings_;         ///< By a rule's exit.
  std::unordered_map<int, std::map<int, Set>> nexts_;  ///< By caller, then by a rule's exit.

  std::vector<int> seen_;
  int visit_ = 0;
  Set pending_, members_, targets_;
  std::vector<Dfa::Edge> moves_, open_;
};

}  // namespace

void Effort::spend(std::size_t steps) {
  spent_ += steps;
  if (spent_ <= kMaxSteps) return;
  fail(ErrorKind::invalid_argument,
       "the constraint is too complex: compiling it takes more than {} steps", kMaxSteps);
}

void Effort::add_state(std::size_t states_so_far) {
  spend(kStepsPerState);
  if (states_so_far < kMaxStates) return;
  fail(ErrorKind::invalid_argument,
       "the constraint is too complex: it needs more than {} states; lower its lengths and counts",
       kMaxStates);
}

std::vector<Dfa::Edge>::const_iterator Dfa::State::edge_from(Symbol symbol) const {
  return std::ranges::lower_bound(edges, symbol, {}, &Edge::high);
}

const Dfa::Edge* Dfa::State::edge_for(Symbol symbol) const {
  const auto edge = edge_from(symbol);
  return edge != edges.end() && edge->low <= symbol ? &*edge : nullptr;
}

int Nfa::add_state(Place place) {
  effort_.add_state(states_.size());
  states_.push_back({.place = place});
  return static_cast<int>(states_.size()) - 1;
}

Nfa::Rule Nfa::add_rule(Symbol opener) {
  const int start = add_state(opener == '"' ? Place::string : Place::container);
  const int exit = add_beside(start);
  accept(exit);
  return {opener, start, exit};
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

Dfa Nfa::determinize() const { return Determinizer(states_, effort_).run(); }

}  // namespace paceline::grammar
