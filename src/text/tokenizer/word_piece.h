#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/spellings.h"

namespace paceline {

struct WordPieceSpec {
  std::string unknown_token;
  std::string continuation;      ///< What a piece starts with if it does not start a word: "##".
  std::size_t longest_word = 0;  ///< In characters.
};

/// BERT's way to cut a word: the longest piece that it starts with, again and again. A word that is
/// too long, or cannot be cut, is one unknown token.
class WordPiece {
 public:
  /// Throws Error if there is no unknown token.
  WordPiece(StringList spellings, WordPieceSpec spec);

  void encode(std::string_view word, std::vector<TokenId>& tokens) const;

 private:
  bool cut(std::string_view word, std::vector<TokenId>& tokens) const;

  Spellings spellings_;
  WordPieceSpec spec_;
  TokenId unknown_;
};

}  // namespace paceline
