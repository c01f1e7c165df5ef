#pragma once

#include <span>
#include <vector>

#include "decode/rules.h"

namespace paceline {

/// What a sequence's past does to its next logits: the bias, the penalties and the bans.
class Penalties {
 public:
  Penalties(const Rules& rules, std::span<const TokenId> prompt);

  /// Counts a generated token.
  void add(TokenId token);
  /// The edits for the token that follows `tokens`. Unless `may_stop`, they ban every token that
  /// would end the sequence. Valid until the next call.
  std::span<const LogitEdit> edits(std::span<const TokenId> tokens, bool may_stop);
  /// The token's bias and penalties, without any ban.
  LogitEdit edit_of(TokenId token) const;
  /// Whether a generated token can change the edits.
  bool depend_on_output() const;

 private:
  bool counts_tokens() const;
  std::size_t find_or_insert(TokenId token);
  void ban(TokenId token);
  bool bans_by_past() const;
  void ban_repeated_ngrams(std::span<const TokenId> tokens);
  void ban_bad_words(std::span<const TokenId> output);

  const Rules* rules_;
  std::size_t prompt_length_;
  std::vector<LogitEdit> edits_;  ///< Sorted by token.
  std::vector<int> counts_;       ///< How often the token of each edit was generated.
  std::vector<LogitEdit> with_bans_;
};

}  // namespace paceline
