#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "openai/json.h"
#include "server/visit.h"

namespace paceline::server {

/// A call that an engine works on. It has no thread of its own, and passes between the workers and
/// the loop. The exchange owns it until it has ended that exchange, which it always does.
class Job : public Watcher, public std::enable_shared_from_this<Job> {
 public:
  /// Takes a place in the queue, or refuses the call. Returns at once.
  void start();

  void on_cancel() final;

 protected:
  Job(Visit visit, std::string body);

  /// `lane` suits the size of the body.
  virtual void begin(Lane lane) = 0;
  virtual void cancel_requests() = 0;
  /// Called on the worker whose step has failed.
  virtual void drop_requests() = 0;

  /// Runs `step` on a worker, and `next` on the loop. A step that throws refuses the call instead.
  void work_on(Lane lane, std::function<void()> step, std::function<void()> next);
  /// For any thread to call: it has the loop run `step`, if the job is still alive then.
  std::function<void()> on_the_loop(std::function<void()> step);

  openai::Json take_body();
  void refuse_if_cancelled() const;
  /// From now on the requests are the loop's, and a cancellation reaches them.
  void start_following();
  void end_with_reply();

  Visit visit_;
  Service& service_;
  Places::Claim claim_;
  bool following_ = false;  ///< While it is not, the rest may be in a worker's hands.
  HttpResponse reply_;
  std::string note_;  ///< For the log.

 private:
  std::string body_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace paceline::server
