#include "cli/console.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "cli/figures.h"

namespace paceline::cli {
namespace {

/// A line that wrapped could not be redrawn.
std::string_view fit_to_terminal(std::string_view line) {
  winsize size{};
  const bool known = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return known ? line.substr(0, size.ws_col - 1U) : line;
}

}  // namespace

bool obeys_escapes(int descriptor) {
  const char* kind = std::getenv("TERM");
  return ::isatty(descriptor) == 1 && kind != nullptr && std::string_view(kind) != "dumb";
}

Console::Console() : is_terminal_(::isatty(STDERR_FILENO) == 1) {}

void Console::say(std::string_view line) {
  const std::lock_guard lock(mutex_);
  write(fmt::format("{}\n", line));
}

void Console::complain(std::string_view message) { say(fmt::format("paceline: {}", message)); }

bool Console::progress_is_due() const {
  const std::lock_guard lock(mutex_);
  return since_progress_.seconds() >= (is_terminal_ ? 0.2 : 10.0);
}

void Console::show_progress(std::string_view line) {
  const std::lock_guard lock(mutex_);
  write(is_terminal_ ? std::string(fit_to_terminal(line)) : fmt::format("{}\n", line));
  progress_is_shown_ = is_terminal_;
  since_progress_ = {};
}

void Console::hide_progress() {
  const std::lock_guard lock(mutex_);
  write("");
}

Reporter Console::reporter() {
  return {.log = [this](std::string_view line) { say(line); },
          .download = [this](std::string_view file, std::uint64_t done,
                             std::uint64_t total) { show_download(file, done, total); }};
}

void Console::show_download(std::string_view file, std::uint64_t done, std::uint64_t total) {
  if (total > 0 && done >= total) {
    hide_progress();
  } else if (progress_is_due()) {
    show_progress(describe_download(file, done, total));
  }
}

void Console::write(std::string_view text) {
  const std::string bytes = fmt::format("{}{}", progress_is_shown_ ? "\r\x1b[K" : "", text);
  progress_is_shown_ = false;
  // There is nowhere left to report that standard error has failed.
  static_cast<void>(std::fwrite(bytes.data(), 1, bytes.size(), stderr));
}

}  // namespace paceline::cli
