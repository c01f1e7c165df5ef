#include "engine/mailbox.h"

#include <algorithm>
#include <utility>

#include "base/vectors.h"

namespace paceline {
namespace {

// A string makes a temporary of a range of iterators.
void catch_up(std::string& copy, std::string_view source) { copy += source.substr(copy.size()); }

template <class Container, class Source>
void catch_up(Container& copy, const Source& source) {
  copy.insert(copy.end(), source.begin() + copy.size(), source.end());
}

}  // namespace

Mailbox::Mailbox(int choices, std::function<void()> on_cancel)
    : on_cancel_(std::move(on_cancel)), progress_(choices) {
  result_.choices.resize(choices);
}

int Mailbox::post(int choice, const Sequence& sequence, std::optional<double> score) {
  std::unique_lock lock(mutex_);
  Choice& posted = result_.choices[choice];
  Progress& progress = progress_[choice];
  const int gained = sequence.generated() - static_cast<int>(posted.token_ids.size());
  if (progress.ended || (gained == 0 && !sequence.finish())) return 0;

  reserve_more(posted.text, sequence.settled_text().size() - posted.text.size());
  reserve_more(posted.token_ids, gained);
  reserve_more(progress.drafted, gained);
  reserve_more(posted.logprobs, sequence.logprobs().size() - posted.logprobs.size());
  catch_up(posted.logprobs, sequence.logprobs());  // The last thing that can fail.
  if (gained > 0 && !result_.first_token_seconds) result_.first_token_seconds = age();
  catch_up(posted.text, sequence.settled_text());
  catch_up(posted.token_ids, sequence.output());
  catch_up(progress.drafted, sequence.drafted());
  if (const auto finish = sequence.finish()) {
    posted.finish = *finish;
    posted.score = score;
    if (*finish == FinishDetail::stop_string) posted.stop_index = sequence.stop_index();
    progress.ended = true;
  }
  progress.unread = true;
  if (wake_) wake_();
  lock.unlock();
  changed_.notify_all();
  return gained;
}

void Mailbox::break_off(bool with_scores) {
  const std::lock_guard lock(mutex_);
  for (std::size_t choice = 0; choice < progress_.size(); ++choice) {
    if (std::exchange(progress_[choice].ended, true)) continue;
    progress_[choice].unread = true;
    Choice& posted = result_.choices[choice];
    posted.finish = FinishDetail::error;
    if (!with_scores) continue;
    double sum = 0;
    for (const PositionLogprobs& position : posted.logprobs) sum += position.chosen.logprob;
    posted.score = sum;
  }
}

void Mailbox::close(Result summary) {
  {
    const std::lock_guard lock(mutex_);
    summary.choices = std::move(result_.choices);
    summary.first_token_seconds = result_.first_token_seconds;
    summary.queue_seconds = queue_seconds_;
    summary.seconds = age();
    result_ = std::move(summary);
    // A step may fail just after this request drew its last token.
    if (std::ranges::count(result_.choices, FinishDetail::error, &Choice::finish) == 0) {
      result_.error.clear();
    }
    on_cancel_ = nullptr;
    closed_ = true;
    if (wake_) wake_();
  }
  changed_.notify_all();
  closing_.notify_all();
}

std::optional<Piece> Mailbox::read() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return closed_ || has_news(); });
  return next_piece();
}

std::optional<Piece> Mailbox::try_read() {
  const std::lock_guard lock(mutex_);
  return next_piece();
}

void Mailbox::on_news(std::function<void()> wake) {
  const std::lock_guard lock(mutex_);
  wake_.swap(wake);
  if (wake_) wake_();
}

bool Mailbox::wait_for(std::chrono::milliseconds timeout) {
  // A longer wait, such as milliseconds::max(), would overflow the clock.
  const std::chrono::milliseconds longest = std::chrono::years(100);
  std::unique_lock lock(mutex_);
  if (timeout.count() <= 0) return closed_;
  return closing_.wait_for(lock, std::min(timeout, longest), [&] { return closed_; });
}

const Result& Mailbox::result() {
  std::unique_lock lock(mutex_);
  closing_.wait(lock, [&] { return closed_; });
  return result_;
}

void Mailbox::cancel() {
  std::unique_lock lock(mutex_);
  const auto on_cancel = std::exchange(on_cancel_, nullptr);
  lock.unlock();
  if (on_cancel) on_cancel();
}

double Mailbox::age() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - opened_).count();
}

bool Mailbox::has_news() const { return std::ranges::any_of(progress_, &Progress::unread); }

std::optional<Piece> Mailbox::next_piece() {
  if (!has_news()) return std::nullopt;
  while (true) {
    const int choice = next_choice_ % static_cast<int>(progress_.size());
    next_choice_ = choice + 1;
    if (progress_[choice].unread) return take_piece(choice);
  }
}

Piece Mailbox::take_piece(int choice) {
  const Choice& whole = result_.choices[choice];
  Progress& progress = progress_[choice];
  const auto first = static_cast<std::ptrdiff_t>(progress.tokens_read);
  Piece piece{.choice = choice,
              .text = whole.text.substr(progress.bytes_read),
              .token_ids = {whole.token_ids.begin() + first, whole.token_ids.end()},
              .drafted = {progress.drafted.begin() + first, progress.drafted.end()}};
  if (!whole.logprobs.empty()) {
    piece.logprobs.assign(whole.logprobs.begin() + first, whole.logprobs.end());
  }
  if (progress.ended) piece.finish = whole.finish;
  progress.unread = false;
  progress.bytes_read = whole.text.size();
  progress.tokens_read = whole.token_ids.size();
  return piece;
}

}  // namespace paceline
