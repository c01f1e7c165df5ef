#include "grammar/regex_parser.h"

#include <cctype>
#include <charconv>
#include <map>
#include <optional>

#include "grammar/languages.h"
#include "grammar/unicode_properties.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::grammar {
namespace {

/// Sorted, disjoint and without surrogates.
Characters tidied(const Characters& characters) {
  return other_characters(other_characters(characters));
}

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
  RegexParser(std::string_view source, Effort& effort)
      : source_(source), rest_(source), effort_(effort) {}

  Term parse() {
    Term term = choice(0);
    if (!rest_.empty()) refuse("a ) without its (");
    return term;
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
    if (const bool wanted = take("?="); wanted || take("?!")) {
      Term ahead{.kind = wanted ? Term::Kind::ahead : Term::Kind::not_ahead};
      ahead.parts.push_back(group_body(depth));
      return ahead;
    }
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
    if (take("\\b")) return {.kind = Term::Kind::boundary};
    if (take("\\B")) return {.kind = Term::Kind::not_boundary};
    if (quantifier()) refuse("a quantifier with nothing to repeat");
    Term term{.kind = Term::Kind::characters};
    if (take(".")) {
      term.characters = other_characters({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}});
    } else {
      term.characters = take("[") ? character_class() : tidied(class_member(false));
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
        if (is_single(last)) {
          if (last[0].low < member[0].low) refuse("a range in the wrong order");
          member[0].high = last[0].high;
        } else {  // As in [_-\w], where the dash stands for itself.
          member.push_back({'-', '-'});
          member.insert(member.end(), last.begin(), last.end());
        }
      }
      effort_.spend(member.size());
      members.insert(members.end(), member.begin(), member.end());
    }
    return negated ? other_characters(members) : tidied(members);
  }

  Characters class_member(bool negated) {
    Symbol code = take_character();
    if (code != '\\') return {{code, code}};
    Characters digits = {{'0', '9'}};
    if (take("d")) return digits;
    if (take("D")) return other_characters(digits);
    if (take("w")) return word_characters();
    if (take("W")) return other_characters(word_characters());
    if (take("s")) return space_characters(negated);
    if (take("S")) return other_characters(space_characters(!negated));
    if (take("p")) return property();
    if (take("P")) return other_characters(property());
    code = take("b") ? '\b' : escaped_character();
    if (code > kLastCharacter) refuse("an escape that is no character");
    return {{code, code}};
  }

  const Characters& property() {
    const bool braced = take("{");
    const std::string_view name = rest_.substr(0, braced ? rest_.find('}') : 1);
    rest_.remove_prefix(name.size());
    if (braced && !take("}")) refuse("a \\p{ without its }");
    if (!properties_.contains(name)) {
      const std::optional<Characters> found = characters_with_property(name, effort_);
      if (!found) refuse(fmt::format("the unknown property {}", quote_for_error(name)));
      properties_[name] = *found;
    }
    effort_.spend(8 * properties_[name].size());
    return properties_[name];
  }

  /// The digits of \uHHHH, and of a second such escape if the two are a surrogate pair.
  Symbol utf16_escape() {
    const Symbol first = hexadecimal(4);
    const std::string_view before = rest_;
    if (first >= 0xD800 && first < 0xDC00 && !rest_.starts_with("\\u{") && take("\\u")) {
      const Symbol second = hexadecimal(4);
      if (second >= 0xDC00 && second <= 0xDFFF) return join_surrogates(first, second);
    }
    rest_ = before;
    return first;
  }

  Symbol escaped_character() {
    if (take("x")) return hexadecimal(2);
    if (take("u{")) {
      const Symbol code = hexadecimal(rest_.find('}'));
      take("}");
      return code;
    }
    if (take("u")) return utf16_escape();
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
  Effort& effort_;
  std::map<std::string_view, Characters> properties_;
};

}  // namespace

Characters word_characters() { return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}; }

Term parse_regex(std::string_view source, Effort& effort) {
  if (source.size() > kMaxRegexBytes) {
    fail(ErrorKind::invalid_argument, "a regex may have at most {} bytes, but has {}",
         kMaxRegexBytes, source.size());
  }
  require_utf8(source, "the regex");
  return RegexParser(source, effort).parse();
}

}  // namespace paceline::grammar
