#include <algorithm>
#include <cmath>
#include <utility>

#include "backend/portable_math.h"
#include "engine/pooling_orders.h"

namespace paceline {
namespace {

void scale_to_unit_length(std::vector<float>& vector) {
  constexpr double kLeastLength = 1e-12;  // As in PyTorch.
  double squares = 0;
  for (const double x : vector) squares += x * x;
  const double length = std::max(std::sqrt(squares), kLeastLength);
  for (float& x : vector) x = static_cast<float>(x / length);
}

/// It has one track, and one sequence that never grows, for its handle to see the end by.
class Pooled final : public Generation {
 public:
  Pooled(Order checked, PoolingOrder pooling, const Vocabulary& vocabulary)
      : Generation(std::move(checked)),
        pooling_(std::move(pooling)),
        sequence_(rules(), vocabulary, order().prompt) {
    tracks.front().tokens = pooling_.marked;
  }

  Sequence* plain_sequence(int /*track*/) override { return nullptr; }

 private:
  void ask_next(int /*track*/, int logit_row, std::vector<Draw>& draws) override {
    if (pooling_.answers.empty()) draws.push_back({.logit_row = logit_row});
    for (const TokenId token : pooling_.answers) {
      draws.push_back({.kind = Draw::Kind::score,
                       .logit_row = logit_row,
                       .token = token,
                       .want_logprobs = true});
    }
  }

  void hear_next(int /*track*/, std::span<const Pick> picks) override {
    if (std::ranges::any_of(picks, &Pick::failed)) {
      throw Error(ErrorKind::device, "the model's output held NaN or infinity");
    }
    if (pooling_.answers.empty()) {
      vector_.assign(picks[0].pooled.begin(), picks[0].pooled.begin() + pooling_.dimensions);
    } else {
      vector_ = {picks[0].logprob - picks[1].logprob};
    }
    if (pooling_.normalizes) scale_to_unit_length(vector_);
    if (pooling_.has_sigmoid) vector_[0] = static_cast<float>(portable_sigmoid(vector_[0]));
  }

  bool settle_sequences(KvCache& /*cache*/) override {
    if (vector_.empty()) return false;
    end_sequences(FinishDetail::max_tokens);
    keep_pooled(std::move(vector_));
    return true;
  }

  void end_sequences(FinishDetail reason) override {
    if (!sequence_.finish()) sequence_.end(reason);
    post(0, sequence_, std::nullopt);
  }

  PoolingOrder pooling_;
  Sequence sequence_;
  std::vector<float> vector_;
};

}  // namespace

std::unique_ptr<Generation> make_pooled(Order order, PoolingOrder pooling,
                                        const Vocabulary& vocabulary) {
  return std::make_unique<Pooled>(std::move(order), std::move(pooling), vocabulary);
}

}  // namespace paceline
