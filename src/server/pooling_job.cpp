#include "server/pooling_job.h"

#include <fmt/core.h>

#include <atomic>
#include <nlohmann/json.hpp>
#include <utility>

#include "openai/pooling.h"
#include "server/refusal.h"

namespace paceline::server {
namespace {

/// An input is soon done, so this many of them take one place in the queue.
constexpr std::size_t kInputsPerPlace = 32;

/// One call in flight. A worker reads and submits it, the loop waits for its inputs one after the
/// other, and a worker prints the answer. The exchange owns it until it has ended that exchange.
class PoolingJob final : public Watcher, public std::enable_shared_from_this<PoolingJob> {
 public:
  PoolingJob(Visit visit, Task task, std::string body)
      : visit_(std::move(visit)),
        service_(visit_.service()),
        claim_(service_.places),
        task_(task),
        body_(std::move(body)) {}

  void start() {
    try {
      claim_.grow_to(1);
    } catch (const Refusal& refusal) {
      return visit_.refuse(refusal);
    }
    visit_.exchange().watch(shared_from_this());
    work_on(lane_for(body_), &PoolingJob::submit, &PoolingJob::follow);
  }

  void on_cancel() override {
    cancelled_ = true;
    if (!following_) return;
    for (RequestHandle& handle : handles_) handle.cancel();
  }

  void on_sent() override {}

 private:
  /// Runs `step` on a worker, and `next` on the loop unless the step has refused the call.
  void work_on(Lane lane, void (PoolingJob::*step)(), void (PoolingJob::*next)()) {
    const auto work = [this, step] {
      try {
        (this->*step)();
      } catch (...) {
        handles_.clear();
        reply_ = visit_.error_response(current_refusal());
      }
    };
    service_.http.offload(lane, work, [self = shared_from_this(), next] {
      self->reply_.status == 200 ? (*self.*next)() : self->respond();
    });
  }

  void submit() {
    call_ = openai::parse_pooling_call(task_, openai::parse_body(std::exchange(body_, {})));
    model_ = &visit_.pick_model(call_.model, task_);
    if (model_->has_adapter(call_.model)) call_.shared.lora = *call_.model;
    claim_.grow_to(static_cast<std::int64_t>(1 + (call_.size() - 1) / kInputsPerPlace));
    for (std::size_t input = 0; input < call_.size(); ++input) {
      if (cancelled_) throw Refusal(503, "the server is stopping");  // Or nobody will hear it.
      handles_.push_back(call_.submit(input, model_->engine));
    }
  }

  void follow() {
    for (const std::string& name : call_.unknown_fields) service_.warn_of_unknown_field(name);
    following_ = true;
    if (cancelled_) on_cancel();
    watch_next();
  }

  void watch_next() {
    handles_[results_.size()].on_news([&http = service_.http, weak = weak_from_this()] {
      http.post([weak] {
        if (const auto self = weak.lock()) self->collect();
      });
    });
  }

  void collect() {
    const std::size_t before = results_.size();
    while (following_ && handles_[results_.size()].wait_for({})) {
      const Result& result = handles_[results_.size()].result();
      results_.push_back(&result);
      tokens_ += result.prompt_token_ids.size();
      if (result.queue_seconds) model_->metrics.queue.observe(*result.queue_seconds);
      ++model_->metrics.choices_by_finish[result.choices.front().finish];
      following_ = results_.size() < handles_.size();
    }
    if (results_.size() == before) return;
    if (following_) return watch_next();
    model_->metrics.whole_request.observe(visit_.seconds());
    work_on(results_.size() > kInputsPerPlace ? Lane::bulky : Lane::quick, &PoolingJob::print,
            &PoolingJob::respond);
  }

  void print() {
    if (const auto failure = openai::find_failure(results_)) {
      throw Refusal(failure->status, failure->message);
    }
    const std::string id = (task_ == Task::embed ? "embd-" : "rerank-") + visit_.token();
    reply_.body = print_json(openai::pooling_response(call_, id, model_->name, results_));
  }

  void respond() {
    claim_.release();
    visit_.respond(
        std::move(reply_),
        results_.empty() ? "" : fmt::format("inputs={} prompt={}", results_.size(), tokens_));
  }

  Visit visit_;
  Service& service_;
  Places::Claim claim_;
  const Task task_;
  std::atomic<bool> cancelled_ = false;
  bool following_ = false;  ///< While it is not, the rest may be in a worker's hands.

  std::string body_;
  openai::PoolingCall call_;
  ServedModel* model_ = nullptr;
  std::vector<RequestHandle> handles_;
  std::vector<const Result*> results_;  ///< Of the first handles.
  std::size_t tokens_ = 0;
  HttpResponse reply_;
};

}  // namespace

void start_pooling(Visit visit, Task task, std::string body) {
  std::make_shared<PoolingJob>(std::move(visit), task, std::move(body))->start();
}

}  // namespace paceline::server
