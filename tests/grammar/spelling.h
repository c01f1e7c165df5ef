#pragma once

#include <algorithm>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "grammar/compiler.h"
#include "grammar/cursor.h"

// Drives grammars by their masks, with no model.
namespace paceline::test {

inline constexpr TokenId kEndToken = 256;

/// Token i is the byte i; then come the special EOS and <call>, and the words.
inline Vocabulary bytes_and(const std::vector<std::string>& words, bool pads_with_space = false) {
  Vocabulary vocabulary(pads_with_space);
  for (int byte = 0; byte < 256; ++byte) {
    vocabulary.add(std::string(1, static_cast<char>(byte)), TokenKind::normal);
  }
  vocabulary.add("<end>", TokenKind::special);
  vocabulary.add("<call>", TokenKind::special);
  for (const std::string& word : words) vocabulary.add(word, TokenKind::normal);
  return vocabulary;
}

inline grammar::Compiler& byte_compiler() {
  static const Vocabulary vocabulary = bytes_and({});
  static grammar::Compiler compiler(vocabulary, vocabulary.size(), {kEndToken});
  return compiler;
}

inline std::vector<TokenId> allowed_tokens(grammar::Cursor& cursor) {
  const auto mask = cursor.allowed(true);
  std::vector<TokenId> tokens;
  for (TokenId token = 0; token < 64 * std::ssize(mask); ++token) {
    if ((mask[token / 64] >> token % 64 & 1) != 0) tokens.push_back(token);
  }
  return tokens;
}

inline bool is_allowed(grammar::Cursor& cursor, TokenId token) {
  return (cursor.allowed(true)[token / 64] >> token % 64 & 1) != 0;
}

/// Whether the masks allow each byte or special token in turn, and then EOS.
inline bool lets_through(const grammar::Grammar& grammar, std::string_view text) {
  grammar::Cursor cursor(grammar);
  while (!text.empty()) {
    TokenId token = grammar.tokens().special.longest_prefix(text);
    if (token < 0) token = static_cast<unsigned char>(text[0]);
    if (!is_allowed(cursor, token) || !cursor.advance(token)) return false;
    text.remove_prefix(grammar.tokens().vocabulary.bytes(token).size());
  }
  return cursor.complete() && is_allowed(cursor, kEndToken);
}

/// Nothing if it does not end soon. Throws at a dead end, or if an allowed token is not taken.
inline std::optional<std::string> random_output(const grammar::Grammar& grammar, unsigned seed,
                                                int most_tokens = 600) {
  std::mt19937 random(seed);
  const Vocabulary& vocabulary = grammar.tokens().vocabulary;
  grammar::Cursor cursor(grammar);
  std::string text;
  for (int count = 0; count < most_tokens; ++count) {
    const std::vector<TokenId> tokens = allowed_tokens(cursor);
    if (tokens.empty()) throw std::logic_error("a dead end after " + text);
    TokenId token = tokens[random() % tokens.size()];
    // Favours what ends things, and the digits at the edges of ranges.
    for (int tries = 0; tries < 2; ++tries) {
      const unsigned char favourite = "\"\"]},@\\09."[random() % 10];
      if (std::ranges::binary_search(tokens, favourite)) token = favourite;
    }
    if (cursor.complete() && (token == kEndToken || random() % 6 == 0)) return text;
    if (!cursor.advance(token)) throw std::logic_error("an allowed token failed after " + text);
    text += vocabulary.bytes(token);
  }
  return std::nullopt;
}

}  // namespace paceline::test
