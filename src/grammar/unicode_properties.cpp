#include "grammar/unicode_properties.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "support/unicode.h"
#include "text/tokenizer/pattern.h"

namespace paceline::grammar {
namespace {

/// PCRE2 knows general categories only by their short names.
constexpr std::pair<std::string_view, std::string_view> kCategories[] = {
    {"Letter", "L"},   {"Uppercase_Letter", "Lu"}, {"Lowercase_Letter", "Ll"}, {"Mark", "M"},
    {"Number", "N"},   {"Decimal_Number", "Nd"},   {"Punctuation", "P"},       {"Symbol", "S"},
    {"Separator", "Z"}};

std::optional<Pattern> runs_with_property(std::string_view name) {
  for (const std::string_view prefix : {"General_Category=", "gc="}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  for (const auto& [spelled_out, letters] : kCategories) {
    if (name == spelled_out) name = letters;
  }
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '='; };
  if (!std::ranges::all_of(name, fits)) return std::nullopt;
  try {
    return Pattern::regex("\\p{" + std::string(name) + "}++");
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

// PCRE2 has Unicode's tables but does not list them, so it is shown every character in turn.
std::optional<std::vector<SymbolRange>> characters_with_property(std::string_view name,
                                                                 Effort& effort) {
  const std::optional<Pattern> runs = runs_with_property(name);
  if (!runs) return std::nullopt;
  effort.spend(kLastCharacter / 2);
  std::vector<SymbolRange> found;
  for (const auto [low, high] : kAllCharacters) {
    std::string text;
    for (Symbol code = low; code <= high; ++code) append_utf8(code, text);
    runs->partition(text, [&](std::size_t begin, std::size_t end, bool matches) {
      if (!matches) return;
      found.push_back({character_at(text, begin).code, character_before(text, end).code});
    });
  }
  return found;
}

}  // namespace paceline::grammar
