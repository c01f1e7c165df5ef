#include "grammar/numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <string>
#include <tuple>

#include "grammar/languages.h"
#include "grammar/regex.h"

namespace paceline::grammar {
namespace {

/// The automaton whose states are the values that `next` reaches over the characters of decimals.
template <class State, class Next, class Accepts>
Dfa explore_decimals(const Next& next, const Accepts& accepts, Effort& effort) {
  Nfa nfa(effort);
  std::vector<State> states(1);
  std::map<State, int> ids = {{states[0], 0}};
  for (int id = 0; id < std::ssize(states); ++id) {
    if (accepts(states[id])) nfa.accept(id);
    for (const char character : std::string_view(".0123456789")) {
      const auto [entry, is_new] = ids.try_emplace(next(states[id], character));
      if (is_new) {
        entry->second = nfa.add_beside(0);
        states.push_back(entry->first);
      }
      nfa.add_edge(id, character, entry->second);
    }
  }
  return nfa.determinize();
}

/// Compares a decimal without sign or leading zeros with a bound, digit by digit.
class Comparison {
 public:
  /// Whether the point has been read; the digits since, or before; and the order so far.
  using State = std::tuple<bool, std::size_t, int>;

  explicit Comparison(std::string_view bound)
      : whole_(bound.substr(0, bound.find('.'))),
        fraction_(bound.substr(std::min(bound.size(), whole_.size() + 1))) {}

  State next(const State& state, char character) const {
    const auto [in_fraction, digits, order] = state;
    if (character == '.') return in_fraction ? state : State{true, 0, whole_order(state)};
    if (in_fraction) {
      const int next = order != 0                  ? order
                       : digits < fraction_.size() ? sign(character - fraction_[digits])
                                                   : sign(character - '0');
      return {true, next != 0 ? 0 : std::min(digits + 1, fraction_.size()), next};
    }
    if (digits == whole_.size()) return {false, digits, 1};
    return {false, digits + 1, order != 0 ? order : sign(character - whole_[digits])};
  }

  /// -1, 0 or 1, for a decimal that ends here.
  int order(State state) const {
    const auto [in_fraction, digits, order] = next(state, '.');
    return order == 0 && digits < fraction_.size() ? -1 : order;
  }

 private:
  static int sign(int difference) { return std::clamp(difference, -1, 1); }
  int whole_order(const State& state) const {
    return std::get<1>(state) < whole_.size() ? -1 : std::get<2>(state);
  }

  std::string_view whole_;
  std::string_view fraction_;
};

/// Decimals on one `side` of the bound, 1 for above, or equal to it.
Dfa decimals_beyond(Number bound, int side, bool whole, Effort& effort) {
  // Rounding keeps order, so a decimal within the shortest spelling of a double rounds to within
  // it.
  char text[400];
  const auto format = std::chars_format::fixed;
  const auto end = whole ? std::to_chars(text, std::end(text), bound, format, 0)
                         : std::to_chars(text, std::end(text), static_cast<double>(bound), format);
  const Comparison comparison({text, end.ptr});
  using State = Comparison::State;
  return explore_decimals<State>([&](const State& s, char c) { return comparison.next(s, c); },
                                 [&](const State& s) { return comparison.order(s) != -side; },
                                 effort);
}

Dfa magnitudes(Number least, Number most, const NumberRange& range, Effort& effort) {
  Dfa language = compile_regex(range.whole ? R"(0|[1-9]\d*)" : R"((0|[1-9]\d*)(\.\d+)?)",
                               Match::whole, effort);
  const auto narrow = [&](const Dfa& other) { language = intersection(language, other, effort); };
  if (least > 0) narrow(decimals_beyond(least, 1, range.whole, effort));
  if (std::isfinite(most)) narrow(decimals_beyond(std::abs(most), -1, range.whole, effort));
  if (range.multiple_of > 1) {
    const auto next = [&](int rest, char c) {
      return c == '.' ? rest : (rest * 10 + c - '0') % range.multiple_of;
    };
    narrow(explore_decimals<int>(
        next, [](int rest) { return rest == 0; }, effort));
  }
  return language;
}

/// The least whole number, or the least double, that is not below `bound`.
Number least_from(Number bound, bool whole) {
  if (whole) return std::ceil(bound);
  const auto nearest = static_cast<double>(bound);
  return nearest < bound ? std::nextafter(nearest, HUGE_VAL) : nearest;
}

}  // namespace

bool NumberRange::holds(Number value) const {
  return value >= least && value <= most && (!whole || std::fmod(value, multiple_of) == 0);
}

Dfa numbers_in(const NumberRange& range, Effort& effort) {
  if (!range.whole && std::isinf(range.least) && std::isinf(range.most)) {
    return compile_regex(R"(-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d{1,3})?)", Match::whole, effort);
  }
  const Number least = least_from(range.least, range.whole);
  const Number most = -least_from(-range.most, range.whole);
  Nfa nfa(effort);
  if (least > most || least == NumberRange::kInfinity || most == -NumberRange::kInfinity) {
    return nfa.determinize();
  }
  if (most >= 0) nfa.accept(nfa.add_language(0, magnitudes(least, most, range, effort)));
  if (least < 0) {
    nfa.accept(nfa.add_language(nfa.add_symbol(0, '-'), magnitudes(-most, -least, range, effort)));
  }
  return nfa.determinize();
}

}  // namespace paceline::grammar
