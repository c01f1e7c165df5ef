#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

#include "draft/drafter.h"

namespace paceline {

/// Lets engines that share a back end step one at a time. The next step goes to the waiting engine
/// that has had the least time, so one with long steps cannot crowd out one with short ones. An
/// idle engine saves up nothing.
class Turns {
 public:
  explicit Turns(Clock clock) : clock_(std::move(clock)) {}

  /// One engine's place. It holds the turn from `take` until the next `take` or `rest`.
  class Seat {
   public:
    /// Without `turns`, the engine is alone and never waits.
    explicit Seat(Turns* turns) : turns_(turns) {}
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat() { rest(); }

    void take();
    void rest();

   private:
    friend class Turns;
    Turns* turns_;
    double used_ = 0;  ///< Seconds.
  };

  int waiting() const;

 private:
  void release();
  void hand_over();

  const Clock clock_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Seat*> waiting_;
  Seat* holder_ = nullptr;
  double held_since_ = 0;
  double floor_ = 0;  ///< What a seat that comes back counts as having used, at least.
};

}  // namespace paceline
