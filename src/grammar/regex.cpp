#include "grammar/regex.h"

#include <algorithm>
#include <deque>
#include <map>

#include "grammar/languages.h"
#include "grammar/regex_parser.h"

namespace paceline::grammar {
namespace {

/// What stands before a point in the text, as far as ^ and \b care.
enum class Before { nothing, word, other };

/// Whether any text may come before, and after, the part that matches.
struct OpenEnds {
  bool start;
  bool end;
};

Dfa language_of(const Term& term, Before before, OpenEnds open, Effort& effort);

bool has_boundary(const Term& term) {
  return term.kind == Term::Kind::boundary || term.kind == Term::Kind::not_boundary ||
         std::ranges::any_of(term.parts, has_boundary);
}

/// Thompson's construction. An assertion is a link that holds only sometimes, and is kept apart.
class Thompson {
 public:
  struct Assertion {
    const Term* term;
    int to;
  };

  Thompson(const Term& term, OpenEnds open, Effort& effort) : effort_(effort), nfa_(effort) {
    const int end = nfa_.add_after(add(term, nfa_.add_after(0)));
    for (const SymbolRange range : kAllCharacters) {
      if (open.start) nfa_.add_edge(0, range, 0);
      if (open.end) nfa_.add_edge(end, range, end);
    }
    nfa_.accept(end);
    if (open.end) nfa_.accept_any_rest(end);
  }

  const Nfa& nfa() const { return nfa_; }
  /// By the state that they leave.
  const std::multimap<int, Assertion>& assertions() const { return assertions_; }

 private:
  /// Adds no way back into `from`, so alternatives may share it.
  int add(const Term& term, int from) {
    effort_.spend(1);
    if (term.kind == Term::Kind::sequence) {
      for (const Term& part : term.parts) from = add(part, from);
      return from;
    }
    const int to = nfa_.add_beside(from);
    if (term.kind == Term::Kind::characters) {
      for (const SymbolRange range : term.characters) nfa_.add_edge(from, range, to);
    } else if (term.kind == Term::Kind::choice) {
      for (const Term& part : term.parts) nfa_.link(add(part, from), to);
    } else if (term.kind == Term::Kind::repeat) {
      add_repeat(term, from, to);
    } else {
      assertions_.emplace(from, Assertion{&term, to});
    }
    return to;
  }

  void add_repeat(const Term& term, int from, int to) {
    const Term& body = term.parts.front();
    for (int count = 0; count < term.least; ++count) from = add(body, from);
    if (term.most == kUnbounded) {
      from = nfa_.add_after(from);
      nfa_.link(add(body, from), from);
    } else {
      for (int count = term.least; count < term.most; ++count) {
        nfa_.link(from, to);
        from = add(body, from);
      }
    }
    nfa_.link(from, to);
  }

  Effort& effort_;
  Nfa nfa_;
  std::multimap<int, Assertion> assertions_;
};

/// Gets rid of assertions without backtracking. To pass one is to promise that the rest of the text
/// is in some language. A path carries the promises that it has made, and ends only if all are
/// kept.
class Promises {
 public:
  Promises(const Thompson& source, bool watches_words, Effort& effort)
      : source_(source), watches_words_(watches_words), effort_(effort), nfa_(effort) {}

  Dfa resolve(Before start) {
    paths_.push_back(&ids_.try_emplace({.before = start}, 0).first->first);
    for (int id = 0; id < std::ssize(paths_); ++id) follow(id, *paths_[id]);
    return nfa_.determinize();
  }

 private:
  struct Path {
    int state = 0;
    Before before;
    std::vector<std::pair<int, int>> promises;  ///< Languages and their states, sorted.

    auto operator<=>(const Path&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  int id_of(Path path) {
    effort_.spend(8 + 4 * path.promises.size());
    // Paths that nothing can tell apart any more become one.
    std::erase_if(path.promises, [&](const auto& promise) { return cannot_break(promise); });
    if (source_.nfa().states()[path.state].accepts_any_rest) path.before = Before::other;
    std::ranges::sort(path.promises);
    path.promises.erase(std::unique(path.promises.begin(), path.promises.end()),
                        path.promises.end());
    const auto [entry, is_new] = ids_.try_emplace(std::move(path));
    if (is_new) {
      entry->second = nfa_.add_beside(0);
      paths_.push_back(&entry->first);
    }
    return entry->second;
  }

  const Dfa::State& state_of(std::pair<int, int> promise) const {
    return languages_[promise.first].states[promise.second];
  }

  bool cannot_break(std::pair<int, int> promise) const {
    const auto stays = [&](const Dfa::Edge& edge, SymbolRange range) {
      return edge.low == range.low && edge.high == range.high && edge.target == promise.second;
    };
    const Dfa::State& state = state_of(promise);
    return state.accepting && std::ranges::equal(state.edges, kAllCharacters, stays);
  }

  void follow(int id, const Path& path) {
    const Nfa::State& state = source_.nfa().states()[path.state];
    const auto is_kept = [&](const auto& promise) { return state_of(promise).accepting; };
    if (state.accepting && std::ranges::all_of(path.promises, is_kept)) nfa_.accept(id);
    if (state.accepts_any_rest && path.promises.empty()) nfa_.accept_any_rest(id);
    for (const int to : state.links) nfa_.link(id, id_of({to, path.before, path.promises}));
    for (auto [entry, last] = source_.assertions().equal_range(path.state); entry != last;
         ++entry) {
      const auto [term, to] = entry->second;
      Path next{to, path.before, path.promises};
      if (term->kind != Term::Kind::begin) {
        next.promises.emplace_back(promised_by(*term, path.before), 0);
      } else if (path.before != Before::nothing) {
        continue;
      }
      nfa_.link(id, id_of(std::move(next)));
    }
    for (const Dfa::Edge& edge : state.edges) add_edge(id, path, edge);
  }

  /// Cuts the edge wherever a promise, or the kind of character, changes.
  void add_edge(int id, const Path& path, const Dfa::Edge& edge) {
    for (Symbol low = edge.low, high = 0; low <= edge.high; low = high + 1) {
      effort_.spend(1 + path.promises.size());
      high = edge.high;
      const auto step = [&](const Dfa::State& state) {
        const auto found = state.edge_from(low);
        if (found == state.edges.end()) return -1;
        high = std::min<Symbol>(high, found->low <= low ? found->high : found->low - 1);
        return found->low <= low ? found->target : -1;
      };
      const bool is_word = watches_words_ && step(word_first().states[0]) >= 0;
      Path next{edge.target, is_word ? Before::word : Before::other, path.promises};
      bool broken = false;
      for (auto& promise : next.promises) {
        promise.second = step(state_of(promise));
        broken |= promise.second < 0;
      }
      if (!broken) nfa_.add_edge(id, {low, high}, id_of(std::move(next)));
    }
  }

  /// The texts that start with a word character.
  const Dfa& word_first() {
    if (word_first_.states.empty()) {
      const Term word{.kind = Term::Kind::characters, .characters = word_characters()};
      word_first_ = language_of(word, Before::other, {false, true}, effort_);
    }
    return word_first_;
  }

  /// The index of the language that the rest must be in for the assertion to hold.
  int promised_by(const Term& term, Before before) {
    const auto [entry, is_new] = promised_.try_emplace({&term, before}, languages_.size());
    if (is_new) languages_.push_back(rests_allowed_by(term, before));
    return entry->second;
  }

  Dfa rests_allowed_by(const Term& term, Before before) {
    if (term.kind == Term::Kind::end) return texts_of_length(0, 0, effort_);
    if (term.kind == Term::Kind::boundary || term.kind == Term::Kind::not_boundary) {
      const bool wants_word = (term.kind == Term::Kind::boundary) != (before == Before::word);
      return wants_word ? word_first() : complement(word_first(), effort_);
    }
    const Dfa found = language_of(term.parts.front(), before, {false, true}, effort_);
    return term.kind == Term::Kind::ahead ? found : complement(found, effort_);
  }

  const Thompson& source_;
  const bool watches_words_;
  Effort& effort_;
  Nfa nfa_;
  std::map<Path, int> ids_;
  std::vector<const Path*> paths_;
  std::map<std::pair<const Term*, Before>, int> promised_;
  std::deque<Dfa> languages_;
  Dfa word_first_;
};

Dfa language_of(const Term& term, Before before, OpenEnds open, Effort& effort) {
  const Thompson built(term, open, effort);
  if (built.assertions().empty()) return built.nfa().determinize();
  return Promises(built, has_boundary(term), effort).resolve(before);
}

}  // namespace

Dfa compile_regex(std::string_view source, Match match, Effort& effort) {
  const bool open = match == Match::anywhere;
  return language_of(parse_regex(source, effort), Before::nothing, {open, open}, effort);
}

}  // namespace paceline::grammar
