#pragma once

#include <bitset>
#include <cstddef>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "paceline/types.h"
#include "text/marked_text.h"

namespace paceline {

struct AddedToken {
  TokenId id = 0;
  std::string content;
  bool special = false;
  bool normalized = false;   ///< Is looked for after the normalizer has run, not before.
  bool single_word = false;  ///< Does not match inside a word.
  bool lstrip = false;       ///< Swallows the white space before it.
  bool rstrip = false;       ///< Swallows the white space after it.
};

/// Finds added tokens in text: the leftmost first, and of those the longest.
class AddedTokenFinder {
 public:
  explicit AddedTokenFinder(std::vector<AddedToken> tokens);

  /// Reports, in order, the tokens and the non-empty stretches of text between them. A special
  /// token that a user wrote any of is part of such a stretch.
  void split(const MarkedText& text, FunctionRef<void(TokenId)> on_token,
             FunctionRef<void(std::size_t begin, std::size_t end)> on_text) const;

 private:
  const AddedToken* longest_at(const MarkedText& text, std::size_t offset) const;

  std::vector<AddedToken> tokens_;  ///< Sorted by content, so a common prefix is a range.
  std::bitset<256> first_bytes_;
};

}  // namespace paceline
