#pragma once

#include <map>
#include <string>
#include <vector>

#include "grammar/numbers.h"
#include "grammar/regex.h"

namespace paceline::grammar {

/// The sets of texts that one compilation has built. Each is built once and stays where it is, so
/// equal parts of a constraint have one address, and come to share a rule.
class Lexicon {
 public:
  explicit Lexicon(Effort& effort) : effort_(effort) {}

  const Dfa& regex(const std::string& source, Match match = Match::whole);
  const Dfa& one_of(const std::vector<std::string>& texts);
  const Dfa& of_length(int least, int most = kUnbounded);
  const Dfa& of_period(int remainder, int period);
  const Dfa& any_text() { return of_length(0); }
  const Dfa& numbers(const NumberRange& range);
  const Dfa& both(const Dfa& a, const Dfa& b);
  const Dfa& all_but(const Dfa& language);

 private:
  Effort& effort_;
  std::map<std::pair<std::string, Match>, Dfa> regexes_;
  std::map<std::vector<std::string>, Dfa> lists_;
  std::map<std::pair<int, int>, Dfa> lengths_;
  std::map<std::pair<int, int>, Dfa> periods_;
  std::map<NumberRange, Dfa> numbers_;
  std::map<std::pair<const Dfa*, const Dfa*>, Dfa> intersections_;
  std::map<const Dfa*, Dfa> complements_;
};

/// The value of `key`, which `make` gives the first time. `make` may throw, or use the same map.
template <class Map, class Make>
const typename Map::mapped_type& remembered(Map& known, const typename Map::key_type& key,
                                            const Make& make) {
  const auto found = known.find(key);
  return found != known.end() ? found->second : known.emplace(key, make()).first->second;
}

}  // namespace paceline::grammar
