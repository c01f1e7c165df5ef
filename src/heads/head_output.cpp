#include "heads/head_output.h"

#include <algorithm>

namespace paceline {
namespace {

bool are_the_first_ids(std::span<const TokenId> tokens) {
  TokenId next = 0;
  return std::ranges::all_of(tokens, [&](TokenId token) { return token == next++; });
}

std::optional<TensorView> own_lm_head(const HeadParts& parts, int width) {
  const HeadFiles& files = parts.files;
  const bool can_borrow =
      width == parts.target.architecture.hidden_size && are_the_first_ids(files.tokens);
  if (can_borrow && !files.tensors.contains("lm_head.weight")) return std::nullopt;
  return files.tensors.require("lm_head.weight", {std::ssize(files.tokens), width});
}

}  // namespace

HeadOutput::HeadOutput(const HeadParts& parts, const std::optional<TensorView>& own, int rows)
    : matrix_(own ? std::shared_ptr(HeadLoader(parts).matrix({*own})) : parts.target.head),
      tokens_(parts.files.tokens),
      ranker_(parts.backend) {
  if (are_the_first_ids(tokens_)) {
    const int vocabulary =
        own ? static_cast<int>(tokens_.size()) : parts.target.architecture.vocabulary;
    // A small vocabulary belongs to a small model, beside which the full list would be dear.
    const int runs =
        std::clamp(vocabulary / kOutputRun / 3, Shortlist::kRuns / 2, Shortlist::kRuns);
    shortlist_.emplace(parts.backend, matrix_, vocabulary, runs);
  }
  logits_ = parts.backend.make_rows(rows, static_cast<int>(tokens().size()));
}

HeadOutput::HeadOutput(const HeadParts& parts, int width, int rows)
    : HeadOutput(parts, own_lm_head(parts, width), rows) {}

void HeadOutput::expect(std::span<const std::span<const TokenId>> texts) {
  if (shortlist_) shortlist_->choose(texts);
}

void HeadOutput::score(const HeadSteps& steps, const Rows& input, const Vector* norm, int rows) {
  steps.project(input, norm, shortlist_ ? shortlist_->head() : *matrix_, *logits_, rows);
}

std::span<const Pick> HeadOutput::rank(int rows, int count) {
  return ranker_.rank(*logits_, rows, count, tokens());
}

}  // namespace paceline
