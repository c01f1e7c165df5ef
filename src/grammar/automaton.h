#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace paceline::grammar {

/// What an automaton reads: a Unicode character, or one of the two kinds below.
using Symbol = char32_t;
inline constexpr Symbol kLastCharacter = 0x10FFFF;
/// The quote that ends a JSON string, as against a quote inside it.
inline constexpr Symbol kClosingQuote = kLastCharacter + 1;
/// A special token is this plus its id.
inline constexpr Symbol kFirstToken = kClosingQuote + 1;

struct SymbolRange {
  Symbol low;
  Symbol high;
};

/// Every character. No automaton has an edge for a surrogate.
inline constexpr SymbolRange kAllCharacters[] = {{0, 0xD7FF}, {0xE000, kLastCharacter}};

inline constexpr int kMaxStates = 250'000;

/// Bounds the time and memory of one compilation, whose automata could grow exponentially.
class Effort {
 public:
  /// Both throw an Error once their limit is passed.
  void spend(std::size_t steps);
  void add_state(std::size_t states_so_far);

 private:
  std::size_t spent_ = 0;
};

/// What a state is in the middle of.
enum class Place : std::uint8_t { root, container, string };

/// A deterministic pushdown automaton that starts in state 0 and has no dead ends.
///
/// JSON shows where it nests, so one stack serves all the alternatives of a schema at once. An edge
/// that `calls` reads an opening bracket or quote and pushes the state that it left. An accepting
/// state away from the root has read the closing one, and `resume` tells where its caller goes on.
struct Dfa {
  struct Edge {
    Symbol low;
    Symbol high;
    int target;
    bool calls = false;
  };
  struct State {
    std::vector<Edge> edges;  ///< Sorted and disjoint.
    bool accepting = false;
    Place place = Place::root;

    bool returns() const { return accepting && place != Place::root; }
    /// The first edge that reaches `symbol` or lies above it, or the end.
    std::vector<Edge>::const_iterator edge_from(Symbol symbol) const;
    const Edge* edge_for(Symbol symbol) const;
  };

  static std::uint64_t pair(int first, int second) {
    return static_cast<std::uint64_t>(first) << 32 | static_cast<std::uint32_t>(second);
  }
  int resume(int caller, int exit) const { return resumes.at(pair(caller, exit)); }
  bool accepts_nothing() const { return states[0].edges.empty() && !states[0].accepting; }

  std::vector<State> states;
  std::unordered_map<std::uint64_t, int> resumes;
};

/// An automaton under construction, which starts in state 0. It may be ambiguous and have dead
/// ends.
class Nfa {
 public:
  /// What follows an opening bracket or quote, up to and with the closing one.
  struct Rule {
    Symbol opener;
    int start;
    int exit;
  };
  struct Call {
    Rule rule;
    int next;
  };
  struct State {
    std::vector<Dfa::Edge> edges;
    std::vector<int> links;  ///< Followed without reading.
    std::vector<Call> calls;
    bool accepting = false;
    Place place = Place::root;
  };

  explicit Nfa(Effort& effort) : effort_(effort) { add_state(Place::root); }

  /// A new state in the same place as `sibling`.
  int add_beside(int sibling) { return add_state(states_[sibling].place); }
  Rule add_rule(Symbol opener);
  void accept(int state) { states_[state].accepting = true; }

  void link(int from, int to);
  void add_edge(int from, SymbolRange range, int to);
  void add_edge(int from, Symbol symbol, int to) { add_edge(from, {symbol, symbol}, to); }
  void add_call(int from, const Rule& rule, int to);
  /// These return the state after what they add. `text` is UTF-8, and `language` has no calls.
  int add_symbol(int from, Symbol symbol);
  int add_text(int from, std::string_view text);
  int add_language(int from, const Dfa& language);

  const std::vector<State>& states() const { return states_; }
  Dfa determinize() const;

 private:
  int add_state(Place place);

  Effort& effort_;
  std::vector<State> states_;
};

}  // namespace paceline::grammar
