#include "grammar/regex.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <optional>
#include <set>

#include "grammar/languages.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::grammar {
namespace {

using Characters = std::vector<SymbolRange>;

struct Term {
  enum class Kind { characters, sequence, choice, repeat, begin, end };
  Kind kind = Kind::sequence;
  Characters characters;
  std::vector<Term> parts;
  int least = 0;
  int most = 0;
};

struct Lookahead {
  Term term;
  bool wanted;
};

/// Dialects differ on a few spaces. Counting those only where spaces are excluded gives texts that
/// match in all of them.
Characters space_characters(bool excluded) {
  Characters spaces = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},
                       {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029},
                       {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
  if (excluded) spaces.insert(spaces.end(), {{0x1C, 0x1F}, {0x85, 0x85}, {0xFEFF, 0xFEFF}});
  return spaces;
}

class RegexParser {
 public:
  explicit RegexParser(std::string_view source) : source_(source), rest_(source) {}

  /// A lookahead at the very start is a second condition on the whole text, so it needs no
  /// backtracking. Zod's e-mail addresses and Pydantic's decimals have them.
  Term parse(Match match, std::vector<Lookahead>& lookaheads) {
    if (take("^") || match == Match::whole) {
      while (rest_.starts_with("(?=") || rest_.starts_with("(?!")) {
        const bool wanted = rest_[2] == '=';
        rest_.remove_prefix(3);
        lookaheads.push_back({group_body(1), wanted});
      }
    }
    if (lookaheads.empty()) rest_ = source_;
    Term term = choice(0);
    if (!rest_.empty()) refuse("a ) without its (");
    if (lookaheads.empty()) return term;
    if (term.parts.size() > 1) refuse("a lookahead in one of several alternatives");
    return {.parts = {{.kind = Term::Kind::begin}, std::move(term)}};
  }

 private:
  [[noreturn]] void refuse(std::string_view what) const {
    fail(ErrorKind::invalid_argument, "the regex {} cannot be used: near byte {} it has {}",
         quote_for_error(source_), source_.size() - rest_.size(), what);
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  Symbol take_character() {
    if (rest_.empty()) refuse("an unfinished escape, class or group");
    const auto [code, size] = character_at(rest_, 0);
    rest_.remove_prefix(size);
    return code;
  }

  Term choice(int depth) {
    Term term{.kind = Term::Kind::choice};
    do {
      Term& sequence = term.parts.emplace_back();
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
        sequence.parts.push_back(repeated(atom(depth)));
      }
    } while (take("|"));
    return term;
  }

  Term group_body(int depth) {
    if (depth > kMaxRegexDepth) refuse(fmt::format("groups more than {} deep", kMaxRegexDepth));
    Term term = choice(depth);
    if (!take(")")) refuse("a ( without its )");
    return term;
  }

  Term group(int depth) {
    if (take("?=") || take("?!")) refuse("a lookahead that does not follow the opening ^");
    if (take("?<=") || take("?<!")) refuse("a lookbehind");
    if (take("?<") || take("?P<")) {
      while (take_character() != '>') {
      }
    } else if (!take("?:") && take("?")) {
      refuse("a flag or an unknown kind of group");
    }
    return group_body(depth);
  }

  Term atom(int depth) {
    if (take("(")) return group(depth + 1);
    if (take("^") || take("\\A")) return {.kind = Term::Kind::begin};
    if (take("$") || take("\\Z") || take("\\z")) return {.kind = Term::Kind::end};
    if (quantifier()) refuse("a quantifier with nothing to repeat");
    Term term{.kind = Term::Kind::characters};
    if (take(".")) {
      term.characters = other_characters({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}});
    } else {
      term.characters = take("[") ? character_class() : class_member(false);
    }
    return term;
  }

  Term repeated(Term term) {
    const auto counts = quantifier();
    if (!counts) return term;
    take("?");  // A lazy quantifier matches the same texts.
    Term repeat{.kind = Term::Kind::repeat, .least = counts->first, .most = counts->second};
    repeat.parts.push_back(std::move(term));
    return repeat;
  }

  std::optional<std::pair<int, int>> quantifier() {
    if (take("*")) return {{0, kUnbounded}};
    if (take("+")) return {{1, kUnbounded}};
    if (take("?")) return {{0, 1}};
    const std::string_view before = rest_;
    if (!take("{")) return std::nullopt;
    const std::optional<int> least = count();
    const std::optional<int> most = take(",") ? count().value_or(kUnbounded) : least;
    if (!most || !take("}")) {
      rest_ = before;  // Any other brace is a plain character.
      return std::nullopt;
    }
    if (least > most) refuse("counts in the wrong order");
    return {{least.value_or(0), *most}};
  }

  std::optional<int> count() {
    std::optional<int> value;
    for (; !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9'; rest_.remove_prefix(1)) {
      value = value.value_or(0) * 10 + (rest_[0] - '0');
      if (value > kMaxStates) refuse(fmt::format("a count above {}", kMaxStates));
    }
    return value;
  }

  Characters character_class() {
    const bool negated = take("^");
    if (take("]")) refuse("an empty class; write a bracket in a class as \\]");
    const auto is_single = [](const Characters& c) {
      return c.size() == 1 && c[0].low == c[0].high;
    };
    Characters members;
    while (!take("]")) {
      Characters member = class_member(negated);
      if (is_single(member) && !rest_.starts_with("-]") && take("-")) {
        const Characters last = class_member(negated);
        if (!is_single(last) || last[0].low < member[0].low) refuse("a range in the wrong order");
        member[0].high = last[0].high;
      }
      members.insert(members.end(), member.begin(), member.end());
    }
    const Characters others = other_characters(members);
    return negated ? others : other_characters(others);
  }

  Characters class_member(bool negated) {
    Symbol code = take_character();
    if (code != '\\') return {{code, code}};
    Characters digits = {{'0', '9'}};
    Characters word = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    if (take("d")) return digits;
    if (take("D")) return other_characters(digits);
    if (take("w")) return word;
    if (take("W")) return other_characters(word);
    if (take("s")) return space_characters(negated);
    if (take("S")) return other_characters(space_characters(!negated));
    code = escaped_character();
    if (code > kLastCharacter || (code >= 0xD800 && code <= 0xDFFF)) {
      refuse("an escape that is no character");
    }
    return {{code, code}};
  }

  Symbol escaped_character() {
    if (take("x")) return hexadecimal(2);
    if (take("u{")) {
      const Symbol code = hexadecimal(rest_.find('}'));
      take("}");
      return code;
    }
    if (take("u")) return hexadecimal(4);
    const Symbol code = take_character();
    if (code >= 0x80 || std::isalnum(static_cast<int>(code)) == 0) return code;
    const auto control = std::string_view("tnvfr").find(static_cast<char>(code));
    if (control != std::string_view::npos) return static_cast<Symbol>('\t' + control);
    if (code == '0' && !count()) return 0;
    refuse(fmt::format("the unsupported escape \\{}", static_cast<char>(code)));
  }

  Symbol hexadecimal(std::size_t digits) {
    const std::string_view text = rest_.substr(0, digits);
    std::uint32_t code = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), code, 16);
    if (text.size() != digits || error != std::errc{} || end != text.data() + digits) {
      refuse("an escape without its hexadecimal digits");
    }
    rest_.remove_prefix(digits);
    return code;
  }

  std::string_view source_;
  std::string_view rest_;
};

/// Thompson's construction.
class RegexBuilder {
 public:
  explicit RegexBuilder(Effort& effort) : effort_(effort), nfa_(effort) {}

  Dfa build(const Term& term, bool open_start, bool open_end) {
    const int start = after(0);
    const int end = after(add(term, start));
    for (const SymbolRange range : kAllCharacters) {
      if (open_start) nfa_.add_edge(start, range, start);
      if (open_end) nfa_.add_edge(end, range, end);
    }
    nfa_.accept(end);
    // An anchor is a link that holds only before the first character, or after the last.
    for (const auto& [from, to] : ends_) {
      if (reached_from(to, ends_).contains(end)) nfa_.accept(from);
    }
    for (const int state : reached_from(start, begins_)) nfa_.link(0, state);
    return nfa_.determinize();
  }

 private:
  using Anchors = std::multimap<int, int>;

  int after(int from) {
    const int to = nfa_.add_beside(from);
    nfa_.link(from, to);
    return to;
  }

  /// Adds no way back into `from`, so alternatives may share it.
  int add(const Term& term, int from) {
    effort_.spend(1);
    if (term.kind == Term::Kind::sequence) {
      for (const Term& part : term.parts) from = add(part, from);
      return from;
    }
    const int to = nfa_.add_beside(from);
    if (term.kind == Term::Kind::begin) begins_.emplace(from, to);
    if (term.kind == Term::Kind::end) ends_.emplace(from, to);
    for (const SymbolRange range : term.characters) nfa_.add_edge(from, range, to);
    if (term.kind == Term::Kind::repeat) {
      add_repeat(term, from, to);
    } else {
      for (const Term& part : term.parts) nfa_.link(add(part, from), to);
    }
    return to;
  }

  void add_repeat(const Term& term, int from, int to) {
    const Term& body = term.parts.front();
    for (int count = 0; count < term.least; ++count) from = add(body, from);
    if (term.most == kUnbounded) {
      from = after(from);
      nfa_.link(add(body, from), from);
    } else {
      for (int count = term.least; count < term.most; ++count) {
        nfa_.link(from, to);
        from = add(body, from);
      }
    }
    nfa_.link(from, to);
  }

  std::set<int> reached_from(int start, const Anchors& anchors) {
    std::set<int> reached;
    std::vector<int> pending = {start};
    while (!pending.empty()) {
      effort_.spend(8);
      const int state = pending.back();
      pending.pop_back();
      if (!reached.insert(state).second) continue;
      const std::vector<int>& links = nfa_.states()[state].links;
      pending.insert(pending.end(), links.begin(), links.end());
      for (auto [anchor, last] = anchors.equal_range(state); anchor != last; ++anchor) {
        pending.push_back(anchor->second);
      }
    }
    return reached;
  }

  Effort& effort_;
  Nfa nfa_;
  Anchors begins_;
  Anchors ends_;
};

}  // namespace

Dfa compile_regex(std::string_view source, Match match, Effort& effort) {
  if (source.size() > kMaxRegexBytes) {
    fail(ErrorKind::invalid_argument, "a regex may have at most {} bytes, but has {}",
         kMaxRegexBytes, source.size());
  }
  require_utf8(source, "the regex");
  std::vector<Lookahead> lookaheads;
  const Term term = RegexParser(source).parse(match, lookaheads);
  const bool open = match == Match::anywhere;
  Dfa language = RegexBuilder(effort).build(term, open, open);
  for (const auto& [ahead, wanted] : lookaheads) {
    const Dfa found = RegexBuilder(effort).build(ahead, false, true);
    language = intersection(language, wanted ? found : complement(found, effort), effort);
  }
  return language;
}

}  // namespace paceline::grammar
