#pragma once

#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "text/tokenizer/spellings.h"

namespace paceline {

struct UnigramSpec {
  std::vector<double> scores;  ///< By token id.
  TokenId unknown = 0;
};

/// SentencePiece's way to cut a word: into the pieces whose scores have the highest sum. A run of
/// characters that have no token is one unknown token.
class Unigram {
 public:
  /// Throws Error if the spec does not fit the spellings.
  Unigram(StringList spellings, UnigramSpec spec);

  void encode(std::string_view word, FunctionRef<bool(TokenId)> is_barred,
              std::vector<TokenId>& tokens) const;

 private:
  Spellings spellings_;
  UnigramSpec spec_;
  double unknown_score_;
};

}  // namespace paceline
