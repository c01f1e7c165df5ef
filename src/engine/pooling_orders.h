#pragma once

#include <memory>
#include <optional>

#include "engine/generation.h"
#include "engine/judging.h"
#include "engine/parts.h"

namespace paceline {

/// What a request with `pooling` has beside its Order.
struct PoolingOrder {
  std::vector<TokenId> marked;  ///< The prompt as the model takes it.
  /// With these, the result is the first one's logprob less the second's.
  std::vector<TokenId> answers;
  int dimensions = 1;
  bool normalizes = false;
  bool has_sigmoid = false;
};

/// Checks and tokenizes such requests, on their callers' threads.
class PoolingOrders {
 public:
  /// The encoder and the setting must outlive it.
  PoolingOrders(const Encoder& encoder, const DecodeSetting& setting, const CoreOptions& options);

  bool supports(Task task) const;
  /// Throws an Error that says what the model does instead.
  void require(Task task) const;
  /// Also sets the order's prompt and rules.
  PoolingOrder read(const Request& request, Order& order) const;

 private:
  class Input;

  std::string instruction_for(const PoolingParams& params) const;
  std::vector<TokenId> marked_tokens(const Request& request) const;

  const Encoder& encoder_;
  const DecodeSetting& setting_;
  std::shared_ptr<const PoolingSpec> spec_;
  std::optional<Judging> judging_;
};

/// A request that computes its prompt, and ends with Result::pooled.
std::unique_ptr<Generation> make_pooled(Order order, PoolingOrder pooling,
                                        const Vocabulary& vocabulary);

}  // namespace paceline
