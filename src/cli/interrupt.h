#pragma once

#include <csignal>

namespace paceline::cli {

/// While it lives, a first Ctrl-C only asks to stop. A second one ends the process as usual.
class InterruptWatch {
 public:
  InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;
  ~InterruptWatch();

  static bool interrupted();

 private:
  struct sigaction previous_ {};
};

}  // namespace paceline::cli
