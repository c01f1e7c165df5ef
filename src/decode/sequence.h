#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "decode/output_text.h"
#include "decode/penalties.h"
#include "decode/rules.h"
#include "decode/thinking_budget.h"
#include "grammar/cursor.h"

namespace paceline {

/// A pick's logprobs, as a result shows them.
PositionLogprobs logprobs_of(const Pick& pick);

/// A prompt and what has been generated after it. It grows one token at a time and never shrinks,
/// so penalties, stops and limits know nothing of drafts. A copy carries on by itself.
class Sequence {
 public:
  /// The rules and the vocabulary must outlive it and its copies. Throws an Error if the prefill
  /// breaks the constraint.
  Sequence(const Rules& rules, const Vocabulary& vocabulary, std::vector<TokenId> prompt);

  /// A copy that draws with the noise of another choice.
  Sequence as_choice(int choice) const;

  /// Turns into a copy of another sequence of the same request. It keeps the tokens and logprobs
  /// that they have in common, so it is cheap for a near relative.
  void become(const Sequence& relative);

  /// The question whose answer is the next token, or the one `ahead` after it. Its edits and mask
  /// are valid until the sequence is next asked or changed.
  Draw next_draw(int logit_row, int ahead = 0);
  /// Whether a draw `ahead` can be asked before the tokens in between are known.
  bool can_draw_ahead() const;
  NoiseKey next_noise() const;
  /// What its grammar or its thinking budget requires next, as likely tokens.
  std::span<const TokenId> forced() const;

  /// Adds the picked token, which may end the sequence. A failed pick ends it with an error.
  void append(const Pick& pick);
  /// Notes that a drafter had guessed the last token.
  void mark_drafted() { drafted_.back() = true; }
  /// Ends it where it is, or changes the reason for which it ended.
  void end(FinishDetail reason);

  std::span<const TokenId> tokens() const { return tokens_; }
  std::span<const TokenId> output() const { return tokens().subspan(prompt_length_); }
  int length() const { return static_cast<int>(tokens_.size()); }
  int prompt_length() const { return prompt_length_; }
  int generated() const { return length() - prompt_length_; }
  int remaining() const { return rules_->max_tokens - generated(); }
  std::optional<FinishDetail> finish() const { return finish_; }
  std::string_view settled_text() const { return text_.settled(); }
  std::optional<int> stop_index() const { return text_.stop_index(); }
  std::span<const PositionLogprobs> logprobs() const { return logprobs_; }
  const std::vector<bool>& drafted() const { return drafted_; }
  double summed_logprob() const { return summed_logprob_; }
  const Penalties& penalties() const { return penalties_; }

 private:
  bool may_stop() const { return generated() >= rules_->params.min_tokens; }
  bool must_close_thinking() const;
  std::optional<FinishDetail> spell(TokenId token);
  std::optional<FinishDetail> spell_under_constraint(TokenId token);

  // What is added here is added to `become`.
  const Rules* rules_;
  std::vector<TokenId> tokens_;
  int prompt_length_;
  int choice_ = 0;
  Penalties penalties_;
  OutputText text_;
  std::optional<grammar::Cursor> cursor_;
  ThinkingBudget thinking_;
  std::vector<PositionLogprobs> logprobs_;
  std::vector<bool> drafted_;
  double summed_logprob_ = 0;
  std::optional<FinishDetail> finish_;
};

}  // namespace paceline
