#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "grammar/automaton.h"

namespace paceline::grammar {
namespace {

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
      if (sets_[state] == nullptr) continue;  // Another state's other way, which is complete.
      add_edges(state);
      add_limit(state);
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
    drop_outdone_members();
    std::ranges::sort(members_);
    const auto [entry, is_new] = ids_.try_emplace(members_, static_cast<int>(sets_.size()));
    if (is_new) {
      Dfa::State state{.place = source_[seeds.front()].place};
      for (const int member : members_) {
        state.accepting |= source_[member].accepting;
        state.limit = std::min(state.limit, source_[member].limit);
        state.least_limit = std::min(state.least_limit, source_[member].least_limit);
      }
      add_state(&entry->first, std::move(state));
    }
    return entry->second;
  }

  void drop_outdone_members() {
    const auto any_rest = [&](int id) { return source_[id].accepts_any_rest; };
    if (const auto found = std::ranges::find_if(members_, any_rest); found != members_.end()) {
      members_ = Set{*found};
    }
    // A bare key may hold a closing bracket. Where that could end the rule instead, it does.
    const auto is_exit = [&](int id) {
      return source_[id].accepting && source_[id].place != Place::root;
    };
    if (std::ranges::any_of(members_, is_exit)) std::erase_if(members_, std::not_fn(is_exit));
  }

  int add_state(const Set* set, Dfa::State state) {
    effort_.add_state(sets_.size());
    sets_.push_back(set);
    dfa_.states.push_back(std::move(state));
    return static_cast<int>(sets_.size()) - 1;
  }

  void add_limit(int state) {
    const int limit = dfa_.states[state].limit;
    if (limit == kUnbounded) return;
    Set rest = *sets_[state];
    std::erase_if(rest, [&](int member) { return source_[member].limit == limit; });
    const int beyond = rest.empty() ? -1 : intern(rest);
    dfa_.states[state].beyond_limit = beyond;
  }

  void add_edges(int state) {
    moves_.clear();
    std::map<Nfa::RuleKind, std::vector<Nfa::Call>> calls;
    for (const int member : *sets_[state]) {
      effort_.spend(source_[member].edges.size() + source_[member].calls.size());
      for (const Dfa::Edge& edge : source_[member].edges) {
        if (live_[edge.target]) moves_.push_back(edge);
      }
      for (const Nfa::Call& call : source_[member].calls) {
        if (live_[call.rule.start] && live_[call.next]) calls[call.rule.kind].push_back(call);
      }
    }
    std::vector<Dfa::Edge> edges = merge_moves();
    dfa_.states[state].edges = std::move(edges);
    for (const auto& [kind, of_kind] : calls) add_calls(state, kind.opener, of_kind);
  }

  void add_calls(int state, Symbol opener, const std::vector<Nfa::Call>& calls) {
    while (dfa_.states[state].edge_for(opener) != nullptr) state = other_way_of(state);
    targets_.clear();
    for (const Nfa::Call& call : calls) targets_.push_back(call.rule.start);
    const Dfa::Edge edge{opener, opener, intern(targets_), true};
    dfa_.states[state].edges.insert(dfa_.states[state].edge_from(opener), edge);
    add_caller(state, calls);
  }

  int other_way_of(int state) {
    if (const Dfa::State& own = dfa_.states[state]; own.other_way < 0) {
      const int other = add_state(nullptr, {.place = own.place, .least_limit = own.least_limit});
      dfa_.states[state].other_way = other;
    }
    return dfa_.states[state].other_way;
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
      const Dfa::Edge edge{low, high, intern(targets_)};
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
    Set rule_exits;
    for (const auto& [rule, next] : calls) {
      if (!nexts.contains(rule.exit)) rule_exits.push_back(rule.exit);
      nexts[rule.exit].push_back(next);
    }
    for (const int rule_exit : rule_exits) {
      Meetings& meetings = meetings_[rule_exit];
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
    effort_.spend(Effort::kStepsPerState + sets_[exit]->size());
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

Dfa Nfa::determinize() const { return Determinizer(states_, effort_).run(); }

}  // namespace paceline::grammar
