#include "cli/terminal_guard.h"

#include <termios.h>
#include <unistd.h>

#include <string_view>

namespace paceline::cli {
namespace {

struct {
  termios modes;
  int screen;
  std::string_view farewell;
} guarded;

void put_back_and_end(int signal) {
  ::tcsetattr(STDIN_FILENO, TCSANOW, &guarded.modes);
  [[maybe_unused]] const ssize_t written =
      ::write(guarded.screen, guarded.farewell.data(), guarded.farewell.size());
  static_cast<void>(std::signal(signal, SIG_DFL));
  static_cast<void>(std::raise(signal));
}

}  // namespace

TerminalGuard::TerminalGuard(int screen, const char* farewell) {
  guarded = {.screen = screen, .farewell = farewell};
  ::tcgetattr(STDIN_FILENO, &guarded.modes);
  struct sigaction action {};
  action.sa_handler = put_back_and_end;
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    ::sigaction(kSignals[i], nullptr, &previous_[i]);
    if (previous_[i].sa_handler == SIG_DFL) ::sigaction(kSignals[i], &action, nullptr);
  }
}

TerminalGuard::~TerminalGuard() {
  for (std::size_t i = 0; i < kSignals.size(); ++i)
    ::sigaction(kSignals[i], &previous_[i], nullptr);
}

}  // namespace paceline::cli
