#include "server/log.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

namespace paceline::server {
namespace {

constexpr std::size_t kMaxWaitingBytes = std::size_t{1} << 20;

/// Not through stdio, whose lock a stuck write would keep from the rest of the program.
void write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(descriptor, text.data(), text.size());
    if (written < 0 && errno != EINTR) return;  // There is nowhere left to report it.
    if (written > 0) text.remove_prefix(written);
  }
}

}  // namespace

struct Log::Queue {
  std::mutex mutex;
  std::condition_variable changed;
  std::string waiting;
  std::size_t dropped = 0;
  bool closing = false;
  bool closed = false;

  void drain_into(int descriptor) {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return closing || !waiting.empty(); });
      if (waiting.empty()) break;
      std::string text = std::exchange(waiting, {});
      if (dropped > 0) {
        text += fmt::format("warning: {} lines were dropped, since nobody read the log\n",
                            std::exchange(dropped, 0));
      }
      lock.unlock();
      write_all(descriptor, text);
      lock.lock();
    }
    closed = true;
    changed.notify_all();
  }
};

// The thread is never joined, since a write that is stuck cannot be ended.
Log::Log(int descriptor) : queue_(std::make_shared<Queue>()) {
  std::thread([descriptor, queue = queue_] { queue->drain_into(descriptor); }).detach();
}

Log::~Log() {
  std::unique_lock lock(queue_->mutex);
  queue_->closing = true;
  queue_->changed.notify_all();
  queue_->changed.wait_for(lock, std::chrono::seconds(1), [&] { return queue_->closed; });
}

void Log::say(std::string_view line) {
  const std::lock_guard lock(queue_->mutex);
  if (queue_->waiting.size() >= kMaxWaitingBytes) {
    ++queue_->dropped;
  } else {
    queue_->waiting.append(line) += '\n';
  }
  queue_->changed.notify_all();
}

}  // namespace paceline::server
