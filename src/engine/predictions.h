#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "draft/suffix_index.h"
#include "paceline/request.h"
#include "text/encoder.h"

namespace paceline {

/// Indexes predictions on their callers' threads. A request's choices share one index, and so do
/// the prompts of a call, which bring the same prediction one after another.
class Predictions {
 public:
  /// The encoder must outlive it. Tokens from `vocabulary` on are left out.
  Predictions(const Encoder& encoder, int vocabulary)
      : encoder_(encoder), vocabulary_(vocabulary) {}

  /// Returns null if the request has none.
  std::shared_ptr<const SuffixIndex> index_for(const Request& request);

 private:
  struct Indexed {
    std::string text;
    std::string salt;
    SuffixIndex index;
  };

  const Encoder& encoder_;
  int vocabulary_;
  std::mutex mutex_;
  std::weak_ptr<const Indexed> latest_;
};

}  // namespace paceline
