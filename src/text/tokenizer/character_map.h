#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"

namespace paceline {

/// SentencePiece's "precompiled" normalizer: a double-array trie from bytes to their replacement.
class CharacterMap {
 public:
  /// Takes the trie's size in 4 bytes, the trie, and the replacements, each ended by a zero. Throws
  /// Error if they are damaged.
  explicit CharacterMap(std::string_view blob);

  /// As the tokenizers library applies it, which differs a little from SentencePiece.
  MarkedText apply(const MarkedText& text) const;

 private:
  /// For the shortest start of `key` that has one.
  std::optional<std::string_view> replacement(std::string_view key) const;

  std::vector<std::uint32_t> units_;
  std::string replacements_;
};

}  // namespace paceline
