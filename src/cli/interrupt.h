#pragma once

#include <csignal>

namespace paceline::cli {

/// While it lives, a first Ctrl-C only asks to stop. A second one does what it did before.
class InterruptWatch {
 public:
  InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;
  ~InterruptWatch();

  static bool interrupted();

 private:
  struct sigaction previous_ {};
  bool is_outermost_ = false;
};

}  // namespace paceline::cli
