#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/frame.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/unigram.h"
#include "text/tokenizer/word_piece.h"

namespace paceline {

inline constexpr int kMaxVocabularySize = 1 << 22;

/// How GPT-2 splits text into words.
inline constexpr std::string_view kByteLevelPattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// How a token's spelling in the vocabulary becomes the bytes that it stands for.
struct TokenSpelling {
  bool byte_alphabet = false;
  bool byte_tokens = false;  ///< <0x0A> is one byte.
  std::string space;         ///< What stands for a space, if anything does.
  bool pads_with_space = false;
  std::string continuation;  ///< If not empty, a token that does not start with it starts a word.
};

/// A tokenizer as plain data, whatever file it came from.
struct TokenizerSpec {
  std::vector<AddedToken> added_tokens;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  BpeSpec bpe;
  /// If one is set, it cuts the words, and takes nothing but the spellings from `bpe`.
  std::variant<std::monostate, WordPieceSpec, UnigramSpec> other_model;
  TokenSpelling spelling;
  std::vector<TokenId> prefix;  ///< What goes before a raw prompt.
  std::vector<TokenId> suffix;
  Frame pair;  ///< Empty if the file says nothing of pairs.
};

}  // namespace paceline
