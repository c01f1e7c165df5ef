#pragma once

#include <memory>
#include <string_view>

namespace paceline::server {

/// Writes lines to a file descriptor from a thread of its own, so that a reader who stops holds up
/// nobody. Lines that find a megabyte already waiting are dropped, and their count is logged.
class Log {
 public:
  explicit Log(int descriptor);
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  /// Gives what is waiting a second to leave.
  ~Log();

  /// Never waits. May be called from any thread.
  void say(std::string_view line);

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;
};

}  // namespace paceline::server
