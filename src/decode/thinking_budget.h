#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "decode/rules.h"
#include "text/vocabulary.h"

namespace paceline {

/// Follows a sequence's thinking, and says which tokens must close it once its budget is spent. It
/// sees only accepted tokens, so drafts cannot change when that is.
class ThinkingBudget {
 public:
  /// The rules and the vocabulary must outlive it and its copies.
  ThinkingBudget(const Rules& rules, const Vocabulary& vocabulary, std::span<const TokenId> prompt);

  void add(TokenId token);
  /// Whether no later token can be forced.
  bool is_over() const { return phase_ == Phase::over; }
  /// What is left to write of the closing marker, once it is due.
  std::span<const TokenId> due() const;
  /// Allows only the first of those.
  std::span<const std::uint64_t> mask();

 private:
  enum class Phase { before, thinking, over };

  const Rules* rules_;
  const Vocabulary* vocabulary_;
  Phase phase_ = Phase::over;
  std::vector<TokenId> closing_;
  std::string recent_;  ///< The text in which a marker may have begun.
  int spent_ = 0;
  std::size_t written_ = 0;  ///< How many of `closing_` the output ends with.
  std::vector<std::uint64_t> mask_;
};

}  // namespace paceline
