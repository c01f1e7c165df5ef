#include "cli/answering.h"

#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "batch/stream.h"
#include "cli/figures.h"
#include "cli/interrupt.h"

namespace paceline::cli {
namespace {

class AnswerPrinter {
 public:
  explicit AnswerPrinter(const chat::ReplyRules& rules) : reader_(rules) {}

  void print(const Piece& piece) {
    if (!dims_) output_.write_text(piece.text);
    show(reader_.read(piece.text, piece.token_ids));
  }

  const chat::Reply& finish(FinishDetail finish) {
    show(reader_.finish(finish));
    output_.write("\n");
    return reader_.reply();
  }

 private:
  static bool may_dim() {
    const char* refusal = std::getenv("NO_COLOR");
    return obeys_escapes(STDOUT_FILENO) && (refusal == nullptr || *refusal == '\0');
  }

  // Each part ends its own dimming, so that a kill leaves the terminal as it was.
  void show(const std::vector<chat::Event>& events) {
    if (!dims_) return;
    for (const chat::Event& event : events) {
      const bool is_reasoning = event.kind == chat::Event::Kind::reasoning;
      if (std::exchange(was_reasoning_, is_reasoning) && !is_reasoning) output_.write("\n\n");
      if (is_reasoning) output_.write("\x1b[2m");
      output_.write_text(event.text);
      if (is_reasoning) output_.write("\x1b[22m");
    }
  }

  batch::OutputStream output_{batch::kStandardStream};
  chat::ReplyReader reader_;
  const bool dims_ = may_dim();
  bool was_reasoning_ = false;
};

/// A wait for a request's news that is short enough to notice Ctrl-C during a long prompt.
class NewsBell {
 public:
  void ring() {
    const std::lock_guard lock(mutex_);
    has_rung_ = true;
    changed_.notify_one();
  }
  void wait() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::milliseconds(50), [&] { return has_rung_; });
    has_rung_ = false;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool has_rung_ = false;
};

}  // namespace

Answer stream_answer(Engine& engine, const Request& request, const chat::ReplyRules& rules,
                     Console& console) {
  const InterruptWatch watch;
  AnswerPrinter printer(rules);
  const Stopwatch stopwatch;
  AnswerTiming timing;
  NewsBell bell;
  RequestHandle handle = engine.submit(request);
  handle.on_news([&] { bell.ring(); });
  for (bool has_ended = false; !has_ended;) {
    bell.wait();
    if (InterruptWatch::interrupted()) handle.cancel();
    has_ended = handle.wait_for({});
    while (const std::optional<Piece> piece = handle.try_read()) {
      if (timing.first_tokens == 0) timing = {stopwatch.seconds(), std::ssize(piece->token_ids)};
      printer.print(*piece);
      if (InterruptWatch::interrupted()) handle.cancel();
    }
  }
  timing.seconds = stopwatch.seconds();

  const Result& result = handle.result();
  const FinishDetail finish = result.choices.front().finish;
  Answer answer{printer.finish(finish), finish};
  if (!result.error.empty()) throw Error(ErrorKind::device, result.error);
  console.say(describe_answer(result, timing));
  return answer;
}

}  // namespace paceline::cli
