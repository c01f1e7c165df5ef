#pragma once

#include <string>

#include "text/vocabulary.h"

namespace paceline {

/// Turns a stream of tokens into text, whole characters at a time. Special tokens give no text, and
/// invalid bytes become U+FFFD. A copy carries on by itself; the vocabulary must outlive both.
class Detokenizer {
 public:
  explicit Detokenizer(const Vocabulary& vocabulary) : vocabulary_(&vocabulary) {}

  /// Appends to `text` the characters that this token completes.
  void push(TokenId token, std::string& text);
  /// Ends the stream: appends U+FFFD if it stopped inside a character.
  void flush(std::string& text);

 private:
  const Vocabulary* vocabulary_;
  std::string unfinished_;  ///< At most three bytes between calls.
};

}  // namespace paceline
