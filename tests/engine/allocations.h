#pragma once

#include <cstdint>
#include <utility>

namespace paceline::test {

/// Which of this thread's allocations fail. failures_test.cpp has the operator new that obeys it.
struct Allocations {
  std::int64_t made = 0;
  std::int64_t next_failure = -1;  ///< A value of `made`.
  bool keep_failing = false;
  bool watched = false;

  bool has_failed() const { return next_failure >= 0 && made > next_failure; }
};
inline thread_local Allocations allocations;

/// While it lives, allocations are counted and may fail, or else neither.
class WatchAllocations {
 public:
  explicit WatchAllocations(bool watched) : before_(std::exchange(allocations.watched, watched)) {}
  WatchAllocations(const WatchAllocations&) = delete;
  WatchAllocations& operator=(const WatchAllocations&) = delete;
  ~WatchAllocations() { allocations.watched = before_; }

 private:
  bool before_;
};

}  // namespace paceline::test
