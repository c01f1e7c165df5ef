#pragma once

#include <string_view>

#include "support/json_file.h"
#include "text/tokenizer/bpe.h"

namespace paceline {

/// tokenizer.json with its two large tables set apart. As JSON values they would take ten times
/// the file's size, in small allocations that the process never gives back.
struct TokenizerFile {
  Json settings;         ///< Everything else; `model.vocab` and `model.merges` are left empty.
  StringList spellings;  ///< By token id.
  StringList merges;     ///< Left and right in turn.
  std::vector<double> scores;  ///< By token id, where `model.vocab` is a list of scored pieces.
};

/// Throws an Error that does not name the file.
TokenizerFile parse_tokenizer_file(std::string_view text);

}  // namespace paceline
