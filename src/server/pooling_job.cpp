#include "server/pooling_job.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "openai/pooling.h"
#include "server/job.h"
#include "server/refusal.h"

namespace paceline::server {
namespace {

/// An input is soon done, so this many of them take one place in the queue.
constexpr std::size_t kInputsPerPlace = 32;

/// A worker reads and submits the call, the loop waits for its inputs one after the other, and a
/// worker prints the answer.
class PoolingJob final : public Job {
 public:
  PoolingJob(Visit visit, Task task, std::string body)
      : Job(std::move(visit), std::move(body)), task_(task) {}

  void on_sent() override {}

 private:
  void begin(Lane lane) override {
    work_on(
        lane, [this] { submit(); }, [this] { follow(); });
  }

  void cancel_requests() override {
    for (RequestHandle& handle : handles_) handle.cancel();
  }

  void drop_requests() override { handles_.clear(); }

  void submit() {
    call_ = openai::parse_pooling_call(task_, take_body());
    model_ = &visit_.pick_model(call_.model, task_);
    if (model_->has_adapter(call_.model)) call_.shared.lora = *call_.model;
    claim_.grow_to(static_cast<std::int64_t>(1 + (call_.size() - 1) / kInputsPerPlace));
    for (std::size_t input = 0; input < call_.size(); ++input) {
      refuse_if_cancelled();
      handles_.push_back(call_.submit(input, model_->engine));
    }
  }

  void follow() {
    for (const std::string& name : call_.unknown_fields) service_.warn_of_unknown_field(name);
    start_following();
    watch_next();
  }

  void watch_next() {
    handles_[results_.size()].on_news(on_the_loop([this] { collect(); }));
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
    note_ = fmt::format("inputs={} prompt={}", results_.size(), tokens_);
    const Lane lane = results_.size() > kInputsPerPlace ? Lane::bulky : Lane::quick;
    work_on(
        lane, [this] { print(); }, [this] { end_with_reply(); });
  }

  void print() {
    if (const auto failure = openai::find_failure(results_)) {
      throw Refusal(failure->status, failure->message);
    }
    const std::string id = (task_ == Task::embed ? "embd-" : "rerank-") + visit_.token();
    reply_.body = print_json(openai::pooling_response(call_, id, model_->name, results_));
  }

  const Task task_;
  openai::PoolingCall call_;
  ServedModel* model_ = nullptr;
  std::vector<RequestHandle> handles_;
  std::vector<const Result*> results_;  ///< Of the first handles.
  std::size_t tokens_ = 0;
};

}  // namespace

void start_pooling(Visit visit, Task task, std::string body) {
  std::make_shared<PoolingJob>(std::move(visit), task, std::move(body))->start();
}

}  // namespace paceline::server
