#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "paceline/types.h"

namespace paceline {

enum class TokenKind : std::uint8_t {
  normal,   ///< Made by merges.
  added,    ///< Matched whole before merging, and ordinary text otherwise.
  special,  ///< An added token that steers the model, and is left out of answers.
};

/// What each token id stands for. An id outside it has no bytes and is not special, because models
/// pad their output layer past their tokenizer.
class Vocabulary {
 public:
  Vocabulary() = default;
  explicit Vocabulary(bool pads_with_space) : pads_with_space_(pads_with_space) {}

  /// Gives the next id to a token. `name` is its spelling in the tokenizer's file.
  TokenId add(std::string_view bytes, TokenKind kind, std::string_view name = {});

  int size() const { return static_cast<int>(kinds_.size()); }
  bool contains(TokenId token) const { return token >= 0 && token < size(); }
  /// They may be part of a character.
  std::string_view bytes(TokenId token) const;
  std::string_view name(TokenId token) const;
  TokenKind kind(TokenId token) const {
    return contains(token) ? kinds_[token] : TokenKind::normal;
  }
  bool is_special(TokenId token) const { return kind(token) == TokenKind::special; }
  const std::vector<TokenId>& special_tokens() const { return special_tokens_; }
  /// Whether encoding puts a space before a text, as SentencePiece does, for decoding to take off.
  bool pads_with_space() const { return pads_with_space_; }

  /// Valid UTF-8, with special tokens spelled out.
  std::string decode(std::span<const TokenId> tokens) const;

 private:
  std::string bytes_;
  std::vector<std::uint32_t> offsets_{0};
  std::string names_;  ///< Only those that differ from their token's bytes.
  std::vector<std::uint32_t> name_offsets_{0};
  std::vector<TokenKind> kinds_;
  std::vector<TokenId> special_tokens_;
  bool pads_with_space_ = false;
};

/// The first id that both vocabularies have and spell differently. With none, one model can draft
/// for the other.
std::optional<TokenId> first_difference(const Vocabulary& a, const Vocabulary& b);

}  // namespace paceline
