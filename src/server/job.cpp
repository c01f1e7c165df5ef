#include "server/job.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "server/refusal.h"

namespace paceline::server {

Job::Job(Visit visit, std::string body)
    : visit_(std::move(visit)),
      service_(visit_.service()),
      claim_(service_.places),
      body_(std::move(body)) {}

void Job::start() {
  try {
    claim_.grow_to(1);
  } catch (const Refusal& refusal) {
    return visit_.refuse(refusal);
  }
  visit_.exchange().watch(shared_from_this());
  begin(lane_for(body_));
}

void Job::on_cancel() {
  cancelled_ = true;
  if (following_) cancel_requests();
}

void Job::work_on(Lane lane, std::function<void()> step, std::function<void()> next) {
  auto work = [this, step = std::move(step)] {
    try {
      step();
    } catch (...) {
      drop_requests();
      reply_ = visit_.error_response(current_refusal());
    }
  };
  service_.http.offload(lane, std::move(work), [self = shared_from_this(), next = std::move(next)] {
    self->reply_.status == 200 ? next() : self->end_with_reply();
  });
}

std::function<void()> Job::on_the_loop(std::function<void()> step) {
  return [&http = service_.http, weak = weak_from_this(), step = std::move(step)] {
    http.post([weak, step] {
      if (const auto alive = weak.lock()) step();
    });
  };
}

openai::Json Job::take_body() { return openai::parse_body(std::exchange(body_, {})); }

void Job::refuse_if_cancelled() const {
  if (cancelled_) throw Refusal(503, "the server is stopping");  // Or nobody will hear it.
}

void Job::start_following() {
  following_ = true;
  if (cancelled_) cancel_requests();
}

void Job::end_with_reply() {
  claim_.release();
  visit_.respond(std::move(reply_), note_);
}

}  // namespace paceline::server
