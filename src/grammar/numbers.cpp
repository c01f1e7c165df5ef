#include "grammar/numbers.h"

#include <fmt/core.h>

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

/// Enough for a tracking or account number, which may be past 64 bits.
constexpr int kMaxDigits = 32;
/// Enough for a double as it is usually printed.
constexpr int kMaxPlaces = 20;
/// So many survive the trip through a double, which a multiple or a fraction has to.
constexpr int kExactDigits = 15;
/// Each remainder takes states, so the multiples of a step with greater digits are listed instead.
constexpr std::int64_t kMaxRemainders = 1000;
constexpr int kListedMultiples = 1000;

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

/// The first multiples from `least` up.
Dfa listed_multiples(const Step& step, Number least, Effort& effort) {
  const Number first = std::floor(std::max<Number>(least, 0) / step.value());
  std::vector<std::string> texts;
  for (int index = 0; index < kListedMultiples; ++index) {
    const Number value = (first + index) * step.value();
    if (value >= Step::kMost * 100) break;
    texts.push_back(fmt::format("{:.{}f}", value, std::max(-step.exponent, 0)));
    // With fewer of its trailing zeros too, and with no point if it is whole.
    for (std::string text = texts.back(); step.exponent < 0 && text.ends_with('0');) {
      text.pop_back();
      texts.push_back(text.ends_with('.') ? text.substr(0, text.size() - 1) : text);
    }
  }
  return one_of_texts(texts, effort);
}

Dfa multiples(const Step& step, Number least, Effort& effort) {
  if (step.digits > kMaxRemainders) return listed_multiples(step, least, effort);
  // The remainder of the digits so far, and how many of them follow the point, plus one.
  using State = std::pair<std::int64_t, int>;
  const int places = std::max(-step.exponent, 0);
  const auto next = [&](const State& state, char c) -> State {
    const auto [rest, after] = state;
    if (after > places || (c == '.' && after > 0)) return {0, places + 2};
    if (c == '.') return {rest, 1};
    return {(rest * 10 + c - '0') % step.digits, after > 0 ? after + 1 : 0};
  };
  const auto accepts = [&](State state) {
    for (int place = std::max(state.second, 1); place <= places; ++place) {
      state.first = state.first * 10 % step.digits;
    }
    return state.first == 0 && state.second <= places + 1;
  };
  const Dfa of_digits = explore_decimals<State>(next, accepts, effort);
  Nfa nfa(effort);
  nfa.accept(
      nfa.add_text(nfa.add_language(0, of_digits), std::string(std::max(step.exponent, 0), '0')));
  nfa.accept(nfa.add_symbol(0, '0'));
  return nfa.determinize();
}

int digits_of(Number magnitude) {
  return magnitude >= 1 ? static_cast<int>(std::log10(magnitude)) + 1 : 0;
}

/// Decimals without a sign, of no more digits than are usual or than the bounds call for.
std::string decimal_regex(Number least, Number most, const NumberRange& range) {
  int whole = kMaxDigits;
  int places = kMaxPlaces + (most > 0 ? digits_of(1 / most) : 0);
  if (!range.integers) places = kExactDigits / 2;
  for (const Step& step : range.steps) places = std::min(places, std::max(-step.exponent, 0));
  if (!range.integers || !range.steps.empty()) whole = std::max(kExactDigits - places, 1);
  if (range.integers) whole = std::max(whole, digits_of(least) + 1);

  std::string integer = fmt::format(R"((0|[1-9]\d{{0,{}}}))", whole - 1);
  if (!range.fractions) return integer;
  if (!range.integers) return fmt::format(R"({}\.\d{{0,{}}}[1-9])", integer, places - 1);
  return fmt::format(R"({}(\.\d{{1,{}}})?)", integer, places);
}

Dfa magnitudes(Number least, Number most, const NumberRange& range, Effort& effort) {
  const bool whole = !range.fractions;
  Dfa language = compile_regex(decimal_regex(least, most, range), Match::whole, effort);
  const auto narrow = [&](const Dfa& other) { language = intersection(language, other, effort); };
  if (least > 0) narrow(decimals_beyond(least, 1, whole, effort));
  if (least > 1e300) most = std::min<Number>(most, std::numeric_limits<double>::max());
  if (std::isfinite(most)) narrow(decimals_beyond(std::abs(most), -1, whole, effort));
  for (const Step& step : range.steps) narrow(multiples(step, least, effort));
  return language;
}

/// No exponent takes a number past the greatest double.
Dfa all_numbers(Effort& effort) {
  const std::string regex = fmt::format(
      R"(-?((0|[1-9]\d{{0,{0}}}){1}([eE][+-]?\d\d?)?|\d{1}[eE](-\d{{3}}|\+?([0-2]\d\d|30[0-7]))))",
      kMaxDigits - 1, fmt::format(R"((\.\d{{1,{}}})?)", kMaxPlaces));
  return compile_regex(regex, Match::whole, effort);
}

/// The least whole number, or the least double, that is not below `bound`.
Number least_from(Number bound, bool whole) {
  if (whole) return std::ceil(bound);
  const auto nearest = static_cast<double>(bound);
  return nearest < bound ? std::nextafter(nearest, HUGE_VAL) : nearest;
}

}  // namespace

Step Step::of(double value) {
  char text[32];
  const auto end = std::to_chars(text, std::end(text), value, std::chars_format::scientific).ptr;
  const char* mark = std::find(text, end, 'e');
  Step step{.digits = 0, .exponent = std::stoi(std::string(mark + 1, end - mark - 1)) + 1};
  for (const char* digit = text; digit != mark; ++digit) {
    if (*digit == '.') continue;
    step.digits = step.digits * 10 + (*digit - '0');
    --step.exponent;
  }
  return step;
}

Number Step::value() const { return digits * std::pow(Number{10}, exponent); }

bool NumberRange::holds(Number value) const {
  const auto divides = [&](const Step& step) {
    // A fraction is off by a rounding, since it was read as a double.
    const Number slack = step.exponent < 0 ? std::abs(value) * 2e-16L : 0;
    return std::abs(std::remainder(value, step.value())) <= slack;
  };
  return value >= least && value <= most && (std::floor(value) == value ? integers : fractions) &&
         std::ranges::all_of(steps, divides);
}

Dfa numbers_in(const NumberRange& range, Effort& effort) {
  if (range == NumberRange()) return all_numbers(effort);
  const Number least = least_from(range.least, !range.fractions);
  const Number most = -least_from(-range.most, !range.fractions);
  Nfa nfa(effort);
  if (!range.integers && !range.fractions) return nfa.determinize();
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
