#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "heads/head.h"

// What the kinds of head are built of.

namespace paceline {

/// Cuts and packs a head's tensors.
class HeadLoader {
 public:
  explicit HeadLoader(const HeadParts& parts) : parts_(parts) {}

  std::vector<float> floats(const std::string& name, int size) const;
  std::unique_ptr<Vector> vector(const std::string& name, int size) const;
  std::unique_ptr<Matrix> matrix(const std::vector<TensorView>& tensors,
                                 Fusion fusion = Fusion::stacked) const;

  // The copies that these make last as long as the loader.
  TensorView columns(const TensorView& matrix, int first, int count);
  TensorView rows(const TensorView& matrix, std::span<const TokenId> indices);

 private:
  const HeadParts& parts_;
  std::vector<std::vector<std::byte>> copies_;
};

/// One matrix product, from rows on the host.
class Dense {
 public:
  Dense(Backend& backend, const TensorView& weights, WeightType type, int rows,
        std::unique_ptr<Vector> bias = nullptr);

  /// `input` has a row for each of the batch's. The result stays in `output()`.
  void run(const Batch& batch, std::span<const float> input);
  const Rows& output() const { return *output_; }
  void apply(const Batch& batch, std::span<const float> input, std::span<float> output);

 private:
  Backend& backend_;
  std::unique_ptr<Matrix> weights_;
  std::unique_ptr<Vector> bias_;
  std::unique_ptr<Rows> input_;
  std::unique_ptr<Rows> output_;
  std::unique_ptr<Pass> pass_;
  std::unique_ptr<Picks> no_picks_;
};

/// Lists the best of a head's logits, as the tokens that they stand for.
class HeadRanker {
 public:
  explicit HeadRanker(Backend& backend) : backend_(backend), picks_(backend_.make_picks()) {}

  const Picks& picks() const { return *picks_; }
  std::span<const Pick> rank(const Rows& logits, int rows, int count,
                             std::span<const TokenId> tokens);

 private:
  Backend& backend_;
  std::unique_ptr<Picks> picks_;
  std::vector<Draw> draws_;
  std::vector<Pick> renamed_picks_;
  std::vector<RankedToken> renamed_tokens_;
};

}  // namespace paceline
