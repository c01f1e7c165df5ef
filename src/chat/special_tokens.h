#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "chat/formats.h"
#include "paceline/engine.h"

// Many markers are special tokens, which a choice's text leaves out. The parser gets them back,
// between two bytes that UTF-8 never has: the same letters in ordinary tokens are only text.

namespace paceline::chat {

inline constexpr char kSpecialBegins = '\xFF';
inline constexpr char kSpecialEnds = '\xFE';

class SpecialTokens {
 public:
  explicit SpecialTokens(Tokenizer tokenizer);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  bool contains(TokenId token) const { return spellings_.contains(token); }
  /// A token's bytes, a marker or a whole format, as the parser is to see it.
  std::string fenced(TokenId token) const;
  std::string fenced(const std::string& marker) const;
  CallFormat fenced(CallFormat format) const;
  ThinkingFormat fenced(ThinkingFormat format) const;

 private:
  Tokenizer tokenizer_;
  std::map<TokenId, std::string> spellings_;
};

/// Puts the special tokens of one choice back into its text, piece by piece.
class SpecialTokenRestorer {
 public:
  SpecialTokenRestorer(const SpecialTokens& specials, bool continues_prompt)
      : specials_(&specials), may_drop_space_(!continues_prompt) {}

  /// Holds back a special token that is the latest, since it may prove to be the EOS.
  std::string restore(std::string_view text, std::span<const TokenId> tokens);
  /// That token, or nothing.
  std::string last_token() const;

 private:
  struct Placed {
    std::size_t offset;  ///< In the choice's text.
    TokenId token;
  };

  void measure(TokenId token);

  const SpecialTokens* specials_;
  bool may_drop_space_;
  bool ends_in_special_ = false;
  std::string unfinished_;  ///< The first bytes of a character.
  std::size_t bytes_made_ = 0;
  std::size_t bytes_read_ = 0;  ///< Lags while the text may be the start of a stop string.
  std::deque<Placed> waiting_;
};

}  // namespace paceline::chat
