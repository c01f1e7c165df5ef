#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace paceline::grammar {

/// A bit for each token, from the low bit of the first word on.
using TokenMask = std::vector<std::uint64_t>;

inline void allow(TokenMask& mask, TokenId token) {
  mask[token / 64] |= std::uint64_t{1} << token % 64;
}

/// Tokens by their bytes. Nodes are in depth-first order from the root, node 0, so a node's first
/// child follows it, and its next sibling is at its `end`.
class TokenTrie {
 public:
  struct Node {
    std::uint8_t byte;
    int end;
    int first_token;
  };

  TokenTrie() = default;
  /// `tokens` are sorted by their bytes.
  TokenTrie(const Vocabulary& vocabulary, std::vector<TokenId> tokens);

  const Node& node(int index) const { return nodes_[index]; }
  /// Those that end at the node.
  std::span<const TokenId> tokens(int index) const {
    return {tokens_.data() + nodes_[index].first_token,
            tokens_.data() + nodes_[index + 1].first_token};
  }
  /// The longest token that `text` starts with, or -1.
  TokenId longest_prefix(std::string_view text) const;

 private:
  std::vector<Node> nodes_;
  std::vector<TokenId> tokens_;
};

/// A vocabulary, arranged for finding the tokens that a grammar allows.
///
/// Nearly all tokens are plain: a few whole characters that mean nothing to a syntax. Where any
/// such text may follow, a ready mask covers them, and only the small trie of the others is walked.
struct TokenIndex {
  static constexpr int kLongestPlain = 32;
  /// With control characters, these are what ends a string or begins most markers.
  static constexpr std::string_view kNotPlain = "\"'<\\";

  /// The vocabulary must outlive it. A model has `size` logits, and stops at `eos_tokens`.
  TokenIndex(const Vocabulary& vocabulary, int size, const std::vector<TokenId>& eos_tokens);

  /// Whether an automaton reads the token's bytes. It reads any other token as one symbol.
  bool is_text(TokenId token) const;

  const Vocabulary& vocabulary;
  std::vector<TokenId> eos;
  int size;
  int longest = 0;  ///< The bytes of the longest token in `all`.
  TokenTrie special;
  TokenTrie all;  ///< The tokens that are text.
  TokenTrie not_plain;
  std::vector<TokenId> not_text;
  std::vector<TokenMask> plain_up_to;  ///< By length in characters.
};

}  // namespace paceline::grammar
