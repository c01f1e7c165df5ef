#include "grammar/markers.h"

#include <map>
#include <set>

#include "grammar/languages.h"
#include "support/unicode.h"

namespace paceline::grammar {
namespace {

/// The longest start of a marker with which the text so far ends.
struct Prefix {
  std::map<Symbol, int> next;  ///< Any other symbol leads to the empty prefix, which is first.
  int marker = -1;             ///< The longest marker that has just ended.
};

/// Aho and Corasick's automaton.
std::vector<Prefix> find_prefixes(std::span<const Symbols> markers, Effort& effort) {
  std::vector<Prefix> prefixes(1);
  for (int marker = 0; marker < std::ssize(markers); ++marker) {
    int prefix = 0;
    for (const Symbol symbol : markers[marker]) {
      effort.add_state(prefixes.size());
      const auto unused = static_cast<int>(prefixes.size());
      prefix = prefixes[prefix].next.try_emplace(symbol, unused).first->second;
      if (prefix == unused) prefixes.emplace_back();
    }
    if (prefixes[prefix].marker < 0) prefixes[prefix].marker = marker;
  }

  // Shortest first, each prefix inherits from its longest proper suffix that is a prefix too.
  std::vector<std::pair<int, int>> queue;
  for (const auto& [symbol, child] : prefixes[0].next) queue.emplace_back(child, 0);
  for (std::size_t index = 0; index < queue.size(); ++index) {
    Prefix& own = prefixes[queue[index].first];
    const Prefix& suffix = prefixes[queue[index].second];
    effort.spend(8 * suffix.next.size());
    for (const auto& [symbol, child] : own.next) {
      const auto shorter = suffix.next.find(symbol);
      queue.emplace_back(child, shorter == suffix.next.end() ? 0 : shorter->second);
    }
    own.next.insert(suffix.next.begin(), suffix.next.end());
    if (own.marker < 0) own.marker = suffix.marker;
  }
  return prefixes;
}

/// Adds a state for each prefix, in order, with its edges for characters and for the markers' own
/// tokens. Returns the first. States at which a marker has ended get no edges.
int add_prefixes(Nfa& nfa, int from, const std::vector<Prefix>& prefixes) {
  const int first = nfa.add_after(from);
  for (std::size_t count = 1; count < prefixes.size(); ++count) nfa.add_beside(from);
  for (int prefix = 0; prefix < std::ssize(prefixes); ++prefix) {
    if (prefixes[prefix].marker >= 0) continue;
    std::vector<SymbolRange> named;
    for (const auto& [symbol, next] : prefixes[prefix].next) {
      nfa.add_edge(first + prefix, symbol, first + next);
      if (symbol <= kLastCharacter) named.push_back({symbol, symbol});
    }
    for (const SymbolRange range : other_characters(named)) {
      nfa.add_edge(first + prefix, range, first);
    }
  }
  return first;
}

/// Tokens that are not text, less EOS and those that lead on from the prefix.
std::vector<SymbolRange> other_tokens(const Prefix& prefix, const TokenIndex& tokens) {
  std::set<Symbol> named = {kFirstToken + tokens.size};
  for (const TokenId token : tokens.eos) named.insert(kFirstToken + token);
  for (const auto& [symbol, next] : prefix.next) {
    if (symbol >= kFirstToken) named.insert(symbol);
  }
  std::vector<SymbolRange> others;
  Symbol low = kFirstToken;
  for (const Symbol symbol : named) {
    if (symbol > low) others.push_back({low, symbol - 1});
    low = symbol + 1;
  }
  return others;
}

Dfa texts_by_marker(const Symbols& marker, bool found, Effort& effort) {
  const std::vector<Prefix> prefixes = find_prefixes({&marker, 1}, effort);
  Nfa nfa(effort);
  const int first = add_prefixes(nfa, 0, prefixes);
  for (int prefix = 0; prefix < std::ssize(prefixes); ++prefix) {
    if ((prefixes[prefix].marker >= 0) == found) nfa.accept(first + prefix);
  }
  return nfa.determinize();
}

}  // namespace

Symbols characters_of(std::string_view text) {
  Symbols symbols;
  for (; !text.empty(); text.remove_prefix(character_at(text, 0).size)) {
    symbols += character_at(text, 0).code;
  }
  return symbols;
}

Symbols symbols_of(std::string_view text, const TokenIndex& tokens) {
  Symbols symbols;
  while (!text.empty()) {
    Character next = character_at(text, 0);
    if (const TokenId token = tokens.special.longest_prefix(text); token >= 0) {
      const std::string_view bytes = tokens.vocabulary.bytes(token);
      if (!find_invalid_utf8(bytes)) next = {kFirstToken + token, bytes.size()};
    }
    symbols += next.code;
    text.remove_prefix(next.size);
  }
  return symbols;
}

FreeText add_free_text(Nfa& nfa, int from, std::span<const Symbols> markers,
                       const TokenIndex& tokens, Effort& effort) {
  const std::vector<Prefix> prefixes = find_prefixes(markers, effort);
  const int first = add_prefixes(nfa, from, prefixes);
  FreeText text{.end = nfa.add_beside(from)};
  while (text.after_markers.size() < markers.size()) {
    text.after_markers.push_back(nfa.add_beside(from));
  }
  for (int index = 0; index < std::ssize(prefixes); ++index) {
    const Prefix& prefix = prefixes[index];
    const int state = first + index;
    nfa.link(state, prefix.marker < 0 ? text.end : text.after_markers[prefix.marker]);
    if (prefix.marker >= 0) continue;
    nfa.add_edge(state, kStrayBytes, first);
    // They leave no trace in the text, so a marker that has begun goes on across them.
    for (const SymbolRange range : other_tokens(prefix, tokens)) nfa.add_edge(state, range, state);
  }
  return text;
}

Dfa texts_without(const Symbols& marker, Effort& effort) {
  return texts_by_marker(marker, false, effort);
}

Dfa texts_up_to(const Symbols& marker, Effort& effort) {
  return texts_by_marker(marker, true, effort);
}

}  // namespace paceline::grammar
