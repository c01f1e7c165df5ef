#include "grammar/lexicon.h"

#include "grammar/languages.h"

namespace paceline::grammar {

const Dfa& Lexicon::regex(const std::string& source, Match match) {
  return remembered(regexes_, {source, match},
                    [&] { return compile_regex(source, match, effort_); });
}

const Dfa& Lexicon::one_of(const std::vector<std::string>& texts) {
  effort_.spend(texts.size());
  return remembered(lists_, texts, [&] { return one_of_texts(texts, effort_); });
}

const Dfa& Lexicon::of_length(int least, int most) {
  return remembered(lengths_, {least, most}, [&] { return texts_of_length(least, most, effort_); });
}

const Dfa& Lexicon::of_period(int remainder, int period) {
  return remembered(periods_, {remainder, period},
                    [&] { return texts_of_period(remainder, period, effort_); });
}

const Dfa& Lexicon::numbers(const NumberRange& range) {
  return remembered(numbers_, range, [&] { return numbers_in(range, effort_); });
}

const Dfa& Lexicon::both(const Dfa& a, const Dfa& b) {
  if (&a == &b || &b == &any_text()) return a;
  if (&a == &any_text()) return b;
  return remembered(intersections_, {&a, &b}, [&] { return intersection(a, b, effort_); });
}

const Dfa& Lexicon::all_but(const Dfa& language) {
  return remembered(complements_, &language, [&] { return complement(language, effort_); });
}

}  // namespace paceline::grammar
