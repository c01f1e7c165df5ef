#include "heads/clustered_output.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace paceline {

ClusteredOutput::ClusteredOutput(const HeadParts& parts, const TensorView& lm_head,
                                 const TensorView& centroids, std::vector<TokenId> ordering,
                                 int chosen)
    : backend_(parts.backend),
      ordering_(std::move(ordering)),
      width_(lm_head.shape[1]),
      chosen_(chosen),
      clusters_(centroids.shape[0]),
      cluster_size_(static_cast<int>(ordering_.size() / clusters_.size())),
      centroids_(backend_, centroids, at_least_q8(parts.type), parts.limits.logit_rows),
      state_(backend_.make_rows(1, static_cast<int>(width_))),
      logits_(backend_.make_rows(1, chosen_ * cluster_size_)),
      ranker_(backend_) {
  HeadLoader loader(parts);
  ordered_ = loader.matrix({loader.rows(lm_head, ordering_)});
}

std::span<const Pick> ClusteredOutput::rank(const Batch& batch, std::span<const float> states,
                                            int count) {
  const std::size_t rows = batch.rows().size();
  scores_.resize(rows * clusters_.size());
  centroids_.apply(batch, states, scores_);
  best_.resize(rows);
  picks_.clear();
  for (std::size_t row = 0; row < rows; ++row) {
    choose(std::span(scores_).subspan(row * clusters_.size(), clusters_.size()));
    const std::unique_ptr<Matrix> part = backend_.select_outputs(*ordered_, runs_);
    backend_.write_rows(*state_, states.subspan(row * width_, width_));
    // The matrix is new, so the pass must be too.
    HeadSteps steps(backend_, {batch.row_count(), 1}, 0);
    steps.run(batch, {"score"}, [&] { steps.project(*state_, nullptr, *part, *logits_, 1); });
    const Pick& pick = ranker_.rank(*logits_, 1, count, tokens_).front();
    best_[row].assign(pick.top.begin(), pick.top.end());
    picks_.push_back({.failed = pick.failed, .top = best_[row]});
  }
  return picks_;
}

void ClusteredOutput::choose(std::span<const float> scores) {
  std::iota(clusters_.begin(), clusters_.end(), 0);
  std::ranges::nth_element(clusters_, clusters_.begin() + chosen_ - 1, std::greater(),
                           [&](int c) { return std::isnan(scores[c]) ? 0 : scores[c]; });
  runs_.clear();
  tokens_.clear();
  for (const int cluster : std::span(clusters_).first(chosen_)) {
    const int first = cluster * cluster_size_;
    for (int i = first; i < first + cluster_size_; i += kOutputRun) runs_.push_back(i / kOutputRun);
    tokens_.insert(tokens_.end(), ordering_.begin() + first,
                   ordering_.begin() + first + cluster_size_);
  }
}

}  // namespace paceline
