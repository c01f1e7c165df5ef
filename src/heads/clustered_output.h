#pragma once

#include <memory>
#include <span>
#include <vector>

#include "heads/head_layers.h"

namespace paceline {

/// A last matrix whose tokens are sorted into clusters. A row scores the clusters' centroids, and
/// then only the tokens of its best few.
class ClusteredOutput {
 public:
  /// `ordering` lists each cluster's tokens in turn, a multiple of kOutputRun for each.
  ClusteredOutput(const HeadParts& parts, const TensorView& lm_head, const TensorView& centroids,
                  std::vector<TokenId> ordering, int chosen);

  /// `states` has a row for each of the batch's.
  std::span<const Pick> rank(const Batch& batch, std::span<const float> states, int count);

 private:
  /// Leaves the chosen clusters' runs and tokens.
  void choose(std::span<const float> scores);

  Backend& backend_;
  std::vector<TokenId> ordering_;
  std::size_t width_;
  int chosen_;
  std::vector<int> clusters_;
  int cluster_size_;
  Dense centroids_;
  std::unique_ptr<Matrix> ordered_;
  std::unique_ptr<Rows> state_;
  std::unique_ptr<Rows> logits_;
  HeadRanker ranker_;

  std::vector<float> scores_;
  std::vector<int> runs_;
  std::vector<TokenId> tokens_;
  std::vector<std::vector<RankedToken>> best_;
  std::vector<Pick> picks_;
};

}  // namespace paceline
