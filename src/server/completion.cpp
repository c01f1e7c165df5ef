#include "server/completion.h"

#include <fmt/format.h>

#include <deque>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "openai/answer.h"
#include "openai/answer_size.h"
#include "openai/response.h"
#include "server/job.h"
#include "server/refusal.h"

namespace paceline::server {
namespace {

/// A backlog is written out this much at a time, so that the loop soon turns to other clients.
constexpr std::size_t kStreamPartBytes = std::size_t{64} << 10;

/// A call that generates:
///
///     a worker      parses the body, then compiles, tokenizes and submits         (read, submit)
///     the engine    posts to the loop whenever a request has news
///     the loop      takes the pieces, and streams as fast as the client reads     (collect, flush)
class Completion final : public Job {
 public:
  Completion(Visit visit, openai::Endpoint endpoint, std::string body)
      : Job(std::move(visit), std::move(body)), endpoint_(endpoint) {}

  void on_sent() override { flush(); }

 private:
  struct Submitted {
    RequestHandle handle;
    std::vector<std::optional<double>> last_token_seconds;  ///< For each choice.
    bool has_spoken = false;
    bool has_ended = false;
  };

  void begin(Lane lane) override {
    lane_ = lane;
    work_on(
        lane_, [this] { read(); }, [this] { after_reading(); });
  }

  void cancel_requests() override {
    for (Submitted& request : requests_) request.handle.cancel();
    flush();
  }

  void drop_requests() override { requests_.clear(); }

  void read() {
    call_ = openai::parse_call(endpoint_, take_body(), service_.options.defaults);
    model_ = &visit_.pick_model(call_.model);
    if (model_->has_adapter(call_.model)) call_.request.lora = *call_.model;
    claim_.grow_to(static_cast<std::int64_t>(call_.request_count()));
    openai::fit_to_model(call_, model_->dialect);
    openai::bound_answer(call_, model_->engine);
    if (lane_ == Lane::quick && call_.request.params.constraint) {
      lane_ = Lane::uncertain;
    } else {
      submit();
    }
  }

  void after_reading() {
    if (writer_) return follow();
    work_on(
        lane_, [this] { submit(); }, [this] { follow(); });
  }

  void submit() {
    const Tokenizer& tokenizer = model_->engine.tokenizer();
    for (std::size_t prompt = 0; prompt < call_.request_count(); ++prompt) {
      refuse_if_cancelled();
      if (prompt > 0)
        call_.request.prompt = openai::framed(call_.prompts[prompt], call_.framing, tokenizer);
      requests_.push_back({.handle = model_->engine.submit(call_.request)});
      requests_.back().last_token_seconds.resize(call_.request.params.n);
    }
    const std::string& name = call_.request.lora.empty() ? model_->name : call_.request.lora;
    writer_ = openai::make_writer(call_, {call_.shape, visit_.token(), name, tokenizer});
  }

  void follow() {
    for (const std::string& name : call_.unknown_fields) service_.warn_of_unknown_field(name);
    unended_ = requests_.size();
    if (call_.shape.stream) {
      visit_.open_stream();
      visit_.exchange().stream(writer_->opening_events());
    }
    for (std::size_t prompt = 0; prompt < requests_.size(); ++prompt) {
      requests_[prompt].handle.on_news(on_the_loop([this, prompt] { collect(prompt); }));
    }
    start_following();
  }

  // Pieces are taken even if the client is not reading, so that the histograms time the engine.
  void collect(std::size_t prompt) {
    Submitted& request = requests_[prompt];
    if (request.has_ended) return;
    request.has_ended = request.handle.wait_for({});
    while (std::optional<Piece> piece = request.handle.try_read()) {
      time_piece(request, *piece);
      if (call_.shape.stream) backlog_.emplace_back(prompt, std::move(*piece));
    }
    if (request.has_ended && --unended_ == 0) claim_.release();
    flush();
  }

  void time_piece(Submitted& request, const Piece& piece) {
    if (piece.token_ids.empty()) return;
    const double now = visit_.seconds();
    if (!std::exchange(request.has_spoken, true)) model_->metrics.first_token.observe(now);
    if (const auto before = std::exchange(request.last_token_seconds[piece.choice], now)) {
      const std::int64_t tokens = std::ssize(piece.token_ids);
      model_->metrics.between_tokens.observe((now - *before) / static_cast<double>(tokens), tokens);
    }
  }

  void flush() {
    Exchange& exchange = visit_.exchange();
    if (finishing_ || exchange.is_sending()) return;
    if (!exchange.is_connected()) backlog_.clear();
    std::string events;
    for (; !backlog_.empty() && events.size() < kStreamPartBytes; backlog_.pop_front()) {
      events += writer_->piece_events(backlog_.front().first, backlog_.front().second);
    }
    exchange.stream(events);
    if (backlog_.empty() && unended_ == 0) finish();
  }

  void finish() {
    finishing_ = true;
    for (const Submitted& request : requests_) results_.push_back(&request.handle.result());
    if (!visit_.exchange().is_connected()) return conclude();
    // Logprobs can come to many megabytes, and the loop must not stop to print those.
    if (call_.shape.logprobs || call_.shape.echo) {
      return service_.http.offload(
          has_many_tokens() ? Lane::bulky : Lane::quick, [this] { write_ending(); },
          [this, alive = shared_from_this()] { conclude(); });
    }
    write_ending();
    conclude();
  }

  bool has_many_tokens() const {
    constexpr std::int64_t kMany = 4096;
    openai::Usage usage;
    for (const Result* result : results_) usage.add(*result);
    const std::int64_t echoed = call_.shape.echo ? usage.prompt_tokens * call_.request.params.n : 0;
    return echoed + usage.completion_tokens > kMany;
  }

  void write_ending() {
    try {
      const std::optional<openai::Failure> failure = openai::find_failure(results_);
      if (failure) visit_.note_failure({failure->status, failure->message});
      reply_ = {.status = failure ? failure->status : 200,
                .body = call_.shape.stream ? writer_->closing_events(results_)
                                           : print_json(writer_->body(results_))};
    } catch (...) {
      reply_ = visit_.error_response(current_refusal());
      if (call_.shape.stream) reply_.body = fmt::format("event: error\ndata: {}\n\n", reply_.body);
    }
  }

  void conclude() {
    openai::Usage usage;
    std::set<std::string_view> finishes;
    for (const Result* result : results_) {
      usage.add(*result);
      if (result->queue_seconds) model_->metrics.queue.observe(*result->queue_seconds);
      for (const Choice& choice : result->choices) {
        ++model_->metrics.choices_by_finish[choice.finish];
        finishes.insert(to_string(choice.finish));
      }
    }
    model_->metrics.whole_request.observe(visit_.seconds());
    note_ = fmt::format("prompt={} cached={} generated={} accepted={} finish={}",
                        usage.prompt_tokens, usage.cached_tokens, usage.completion_tokens,
                        usage.accepted_draft_tokens, fmt::join(finishes, ","));
    if (!call_.shape.stream) return end_with_reply();
    visit_.exchange().stream(reply_.body);
    visit_.close_stream(note_);
  }

  const openai::Endpoint endpoint_;

  // A worker's, until `following_`.
  Lane lane_ = Lane::quick;
  openai::Call call_;
  ServedModel* model_ = nullptr;
  std::vector<Submitted> requests_;
  std::unique_ptr<openai::AnswerWriter> writer_;

  bool finishing_ = false;
  std::size_t unended_ = 0;
  std::deque<std::pair<std::size_t, Piece>> backlog_;  ///< Each with its prompt's number.
  std::vector<const Result*> results_;
};

}  // namespace

void start_completion(Visit visit, openai::Endpoint endpoint, std::string body) {
  std::make_shared<Completion>(std::move(visit), endpoint, std::move(body))->start();
}

}  // namespace paceline::server
