#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "paceline/engine.h"
#include "support/stopwatch.h"

namespace paceline::cli {

/// Whether a file descriptor is a terminal that knows escape sequences.
bool obeys_escapes(int descriptor);

/// Standard error: lines that stay, and below them one line of progress. A terminal has that line
/// redrawn in place; a log gets a copy now and then.
class Console {
 public:
  Console();

  void say(std::string_view line);
  /// Says it under the command's name.
  void complain(std::string_view message);
  /// Whether it is time for `show_progress`.
  bool progress_is_due() const;
  void show_progress(std::string_view line);
  void hide_progress();

  /// Reports a model's loading here, so it must not outlive this object.
  Reporter reporter();

 private:
  void show_download(std::string_view file, std::uint64_t done, std::uint64_t total);
  void write(std::string_view text);

  bool is_terminal_;
  mutable std::mutex mutex_;  ///< The engine's thread may log.
  bool progress_is_shown_ = false;
  Stopwatch since_progress_;
};

}  // namespace paceline::cli
