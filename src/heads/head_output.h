#pragma once

#include <memory>
#include <optional>
#include <span>

#include "heads/head_layers.h"
#include "heads/shortlist.h"

namespace paceline {

/// A head's last matrix and its logits. One that covers the whole vocabulary is scored only for a
/// shortlist.
class HeadOutput {
 public:
  /// `own` has a row for each of the head's tokens. Without it, the target's is borrowed.
  HeadOutput(const HeadParts& parts, const std::optional<TensorView>& own, int rows);
  /// With `lm_head.weight`, if the head has one or needs one.
  HeadOutput(const HeadParts& parts, int width, int rows);

  void expect(std::span<const std::span<const TokenId>> texts);
  /// Scores the first rows of `input`, inside a pass.
  void score(const HeadSteps& steps, const Rows& input, const Vector* norm, int rows);
  std::span<const Pick> rank(int rows, int count);

 private:
  std::span<const TokenId> tokens() const { return shortlist_ ? shortlist_->tokens() : tokens_; }

  std::shared_ptr<const Matrix> matrix_;
  std::vector<TokenId> tokens_;
  std::optional<Shortlist> shortlist_;
  std::unique_ptr<Rows> logits_;
  HeadRanker ranker_;
};

}  // namespace paceline
