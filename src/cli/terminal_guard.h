#pragma once

#include <array>
#include <csignal>

namespace paceline::cli {

/// While it lives, a signal that ends the process first puts back the modes that the terminal on
/// standard input had at the start, and writes `farewell` to `screen`. One at a time.
class TerminalGuard {
 public:
  TerminalGuard(int screen, const char* farewell);
  TerminalGuard(const TerminalGuard&) = delete;
  TerminalGuard& operator=(const TerminalGuard&) = delete;
  ~TerminalGuard();

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGQUIT, SIGPIPE};
  std::array<struct sigaction, kSignals.size()> previous_{};
};

}  // namespace paceline::cli
