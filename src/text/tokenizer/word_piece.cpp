#include "text/tokenizer/word_piece.h"

#include <utility>

#include "support/error.h"
#include "support/unicode.h"

namespace paceline {

WordPiece::WordPiece(StringList spellings, WordPieceSpec spec)
    : spellings_(std::move(spellings)),
      spec_(std::move(spec)),
      unknown_(spellings_.find(spec_.unknown_token)) {
  if (unknown_ != kNoToken) return;
  fail(ErrorKind::bad_model, "WordPiece needs the token {}, which is not in the vocabulary",
       quote_for_error(spec_.unknown_token));
}

void WordPiece::encode(std::string_view word, std::vector<TokenId>& tokens) const {
  const std::size_t before = tokens.size();
  if (count_characters(word) <= spec_.longest_word && cut(word, tokens)) return;
  tokens.resize(before);
  tokens.push_back(unknown_);
}

bool WordPiece::cut(std::string_view word, std::vector<TokenId>& tokens) const {
  std::string piece;
  for (std::size_t mark = 0; !word.empty(); mark = spec_.continuation.size()) {
    piece.assign(spec_.continuation, 0, mark).append(word.substr(0, spellings_.longest()));
    // Spellings are whole characters, so a piece that ends inside one is never found.
    while (piece.size() > mark && spellings_.find(piece) == kNoToken) piece.pop_back();
    if (piece.size() == mark) return false;
    tokens.push_back(spellings_.find(piece));
    word.remove_prefix(piece.size() - mark);
  }
  return true;
}

}  // namespace paceline
