#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "decode/sequence.h"
#include "paceline/result.h"

namespace paceline {

/// Carries one request's output from the engine's thread to its handle. It holds the result so far
/// and how much of it has been read, so a reader that falls behind holds up nobody.
class Mailbox {
 public:
  /// `on_cancel` is called at most once, from any thread.
  Mailbox(int choices, std::function<void()> on_cancel);

  /// Notes that the request is in a step, and so has left the queue.
  void note_step() {
    if (!queue_seconds_) queue_seconds_ = age();
  }
  /// Brings a choice up to date with its sequence. Returns how many tokens that added. If it
  /// throws, it has changed nothing.
  int post(int choice, const Sequence& sequence, std::optional<double> score = {});
  /// Ends every open choice with an error, as far as it was posted. It allocates nothing.
  void break_off(bool with_scores);
  /// Ends the request. `summary` has everything but the choices.
  void close(Result summary);

  std::optional<Piece> read();
  std::optional<Piece> try_read();
  void on_news(std::function<void()> wake);
  bool wait_for(std::chrono::milliseconds timeout);
  const Result& result();
  void cancel();

 private:
  struct Progress {
    bool ended = false;
    bool unread = false;
    std::size_t bytes_read = 0;
    std::size_t tokens_read = 0;
    std::vector<bool> drafted;
  };

  double age() const;
  bool has_news() const;
  std::optional<Piece> next_piece();
  Piece take_piece(int choice);

  const std::chrono::steady_clock::time_point opened_ = std::chrono::steady_clock::now();
  std::optional<double> queue_seconds_;  ///< Only for the engine's thread.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable closing_;  ///< Apart, so that a token does not wake who awaits the end.
  std::function<void()> on_cancel_;
  std::function<void()> wake_;  ///< Called under the lock, so never after it has been replaced.
  Result result_;
  std::vector<Progress> progress_;
  int next_choice_ = 0;  ///< Choices are read in turn.
  bool closed_ = false;
};

}  // namespace paceline
