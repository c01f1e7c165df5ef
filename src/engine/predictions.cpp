#include "engine/predictions.h"

#include <vector>

namespace paceline {

std::shared_ptr<const SuffixIndex> Predictions::index_for(const Request& request) {
  if (request.prediction.empty()) return nullptr;
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Indexed> latest = latest_.lock();
  lock.unlock();
  if (latest && latest->salt == request.cache_salt && latest->text == request.prediction) {
    return {latest, &latest->index};
  }

  std::vector<TokenId> tokens = encoder_.encode(request.prediction);
  std::erase_if(tokens, [&](TokenId token) { return token >= vocabulary_; });
  const auto made = std::make_shared<Indexed>(Indexed{request.prediction, request.cache_salt});
  made->index.append(tokens);
  lock.lock();
  latest_ = made;
  return {made, &made->index};
}

}  // namespace paceline
