#pragma once

#include <cstdint>
#include <limits>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "grammar/effort.h"

namespace paceline::grammar {

/// What an automaton reads: a Unicode character, or one of the three kinds below.
using Symbol = char32_t;
inline constexpr Symbol kLastCharacter = 0x10FFFF;
/// The quote that ends a string, as against a quote inside it.
inline constexpr Symbol kClosingQuote = kLastCharacter + 1;
/// Bytes that are no character. Only free text has them.
inline constexpr Symbol kStrayBytes = kClosingQuote + 1;
/// A token that is not text, such as a special one, is this plus its id.
inline constexpr Symbol kFirstToken = kStrayBytes + 1;

struct SymbolRange {
  Symbol low;
  Symbol high;
};

/// Every character. No automaton has an edge for a surrogate.
inline constexpr SymbolRange kAllCharacters[] = {{0, 0xD7FF}, {0xE000, kLastCharacter}};

constexpr Symbol join_surrogates(Symbol high, Symbol low) {
  return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
}

inline constexpr int kUnbounded = std::numeric_limits<int>::max();

/// What a state is in the middle of. Quoted strings have escapes, and raw ones have none.
enum class Place : std::uint8_t {
  root,
  container,
  double_quoted,
  single_quoted,
  single_quoted_lines,  ///< Line breaks and tabs need no escape.
  raw_string,
};

/// The quote that ends a string in this place, or 0 if there are no escapes here.
constexpr Symbol quote_of(Place place) {
  if (place == Place::single_quoted || place == Place::single_quoted_lines) return '\'';
  return place == Place::double_quoted ? '"' : 0;
}

/// A deterministic pushdown automaton that starts in state 0 and has no dead ends.
///
/// JSON shows where it nests, so one stack serves all the alternatives of a schema at once. An edge
/// that `calls` reads an opening bracket or quote and pushes the state that it left. An accepting
/// state away from the root has read the closing one, and `resume` tells where its caller goes on.
///
/// Lengths take no states. Whoever runs the automaton keeps a count, of a string's symbols or a
/// container's commas, and each state says up to which count it may be entered.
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
    int limit = kUnbounded;
    int beyond_limit = -1;         ///< What is left of the state at a greater count, if anything.
    int least_limit = kUnbounded;  ///< Of all the states that its rules have.
    /// Where a symbol may or may not open a rule, as a brace after free text may, no one stack
    /// serves. This state then has the edges that would clash, and both are followed.
    int other_way = -1;

    bool returns() const { return accepting && place != Place::root; }
    /// The first edge that reaches `symbol` or lies above it, or the end.
    std::vector<Edge>::const_iterator edge_from(Symbol symbol) const;
    const Edge* edge_for(Symbol symbol) const;
  };

  static std::uint64_t pair(int first, int second) {
    return static_cast<std::uint64_t>(first) << 32 | static_cast<std::uint32_t>(second);
  }
  int resume(int caller, int exit) const { return resumes.at(pair(caller, exit)); }
  /// What an edge to `target` leads to when it brings the count to `count`, or -1.
  int enter(int target, int count) const {
    while (target >= 0 && count > states[target].limit) target = states[target].beyond_limit;
    return target;
  }
  bool accepts_nothing() const { return states[0].edges.empty() && !states[0].accepting; }

  std::vector<State> states;
  std::unordered_map<std::uint64_t, int> resumes;
};

/// An automaton under construction, which starts in state 0. It may be ambiguous and have dead
/// ends.
class Nfa {
 public:
  /// Rules of one kind open alike and close at the same moment, so they can share a stack.
  struct RuleKind {
    Symbol opener;
    Place place;
    int closer = 0;  ///< Tells apart the delimiters of raw strings.

    auto operator<=>(const RuleKind&) const = default;  // NOLINT(modernize-use-nullptr)
  };
  /// What follows an opening bracket or quote, up to and with the closing one.
  struct Rule {
    RuleKind kind;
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
    bool accepts_any_rest = false;
    Place place = Place::root;
    int limit = kUnbounded;
    int least_limit = kUnbounded;
  };

  explicit Nfa(Effort& effort) : effort_(effort) { add_state({}); }

  /// A new state in the same rule as `sibling`.
  int add_beside(int sibling);
  /// A new state that `from` links to. A loop back to it does not lead to `from`'s other edges.
  int add_after(int from);
  Rule add_container(Symbol opener, int most_commas = kUnbounded);
  /// A rule that reads a text of `language`, closer included, with at most `most_symbols`.
  Rule add_string(RuleKind kind, const Dfa& language, int most_symbols);
  void accept(int state) { states_[state].accepting = true; }
  /// Says that the state accepts whatever follows, so that other paths need not be followed too.
  void accept_any_rest(int state) { states_[state].accepts_any_rest = true; }

  void link(int from, int to);
  void add_edge(int from, SymbolRange range, int to);
  void add_edge(int from, Symbol symbol, int to) { add_edge(from, {symbol, symbol}, to); }
  void add_call(int from, const Rule& rule, int to);
  /// These return the state after what they add. `text` is UTF-8, and `language` has no calls.
  int add_symbol(int from, Symbol symbol);
  int add_symbols(int from, std::u32string_view symbols);
  int add_text(int from, std::string_view text);
  int add_language(int from, const Dfa& language);

  const std::vector<State>& states() const { return states_; }
  Dfa determinize() const;

 private:
  int add_state(State state);

  Effort& effort_;
  std::vector<State> states_;
};

/// For each state of an automaton without calls, the fewest symbols that lead to acceptance.
std::vector<int> distances_to_end(const Dfa& language);

}  // namespace paceline::grammar
