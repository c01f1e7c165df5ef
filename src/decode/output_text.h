#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/cursor.h"
#include "paceline/request.h"
#include "text/detokenizer.h"

namespace paceline {

/// The text of a sequence's output, up to its first stop string.
class OutputText {
 public:
  /// `continued` is the prompt, if the output carries on its text.
  OutputText(const Vocabulary& vocabulary, const SamplingParams& params,
             std::span<const TokenId> continued)
      : vocabulary_(&vocabulary), params_(&params), detokenizer_(vocabulary, continued) {}

  /// Returns whether the token completes a stop string, which it can only if `may_stop`.
  bool push(TokenId token, bool may_stop);
  /// The same under a constraint, whose cursor has just taken the token. A stop string counts only
  /// where the text that it leaves is complete.
  bool push_within_form(TokenId token, bool may_stop, bool was_complete,
                        const grammar::Cursor& form);
  /// Ends the text, and so settles all of it.
  void close();
  /// The part that no later token can take back. It only grows.
  std::string_view settled() const { return std::string_view(text_).substr(0, settled_); }
  /// Which stop string it was cut at, if any.
  std::optional<int> stop_index() const { return stop_index_; }

 private:
  bool cut_or_settle(std::size_t old_size, bool may_stop);
  std::optional<int> cut_at_stop(std::size_t old_size);
  bool may_begin_stop(std::string_view tail) const;

  const Vocabulary* vocabulary_;
  const SamplingParams* params_;
  Detokenizer detokenizer_;
  std::string text_;
  std::size_t settled_ = 0;
  std::optional<int> stop_index_;
  std::vector<bool> has_form_;  ///< By the length of the text. Empty if there is no constraint.
};

}  // namespace paceline
