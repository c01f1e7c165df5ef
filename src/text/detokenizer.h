#pragma once

#include <span>
#include <string>
#include <string_view>

#include "text/vocabulary.h"

namespace paceline {

/// Turns a stream of tokens into text, whole characters at a time. Special tokens give no text, and
/// invalid bytes become U+FFFD. A copy carries on by itself; the vocabulary must outlive both.
class Detokenizer {
 public:
  /// SentencePiece's leading space is dropped where a text starts, and kept where the stream
  /// carries on from the text of a `prompt`.
  explicit Detokenizer(const Vocabulary& vocabulary, std::span<const TokenId> prompt = {});

  /// Appends to `text` the characters that this token completes.
  void push(TokenId token, std::string& text);
  /// The same for any bytes, such as a special token's.
  void push_bytes(std::string_view bytes, std::string& text);
  /// Ends the stream: appends U+FFFD if it stopped inside a character.
  void flush(std::string& text);

 private:
  const Vocabulary* vocabulary_;
  std::string unfinished_;  ///< At most three bytes between calls.
  bool drops_space_;
};

}  // namespace paceline
