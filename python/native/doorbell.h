#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

namespace paceline::python {

/// Tells a Python thread which requests have news, so that the engine never waits for the GIL.
class Doorbell {
 public:
  /// A stream's number, and a request's place in that stream.
  using Ring = std::pair<std::int64_t, int>;

  void ring(Ring who) {
    const std::lock_guard lock(mutex_);
    rings_.push_back(who);
    changed_.notify_one();
  }

  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_one();
  }

  std::vector<Ring> take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(rings_, {});
  }

  /// Waits for rings. There are none only once it is closed.
  std::vector<Ring> wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closed_ || !rings_.empty(); });
    return std::exchange(rings_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Ring> rings_;
  bool closed_ = false;
};

}  // namespace paceline::python
