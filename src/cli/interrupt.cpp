#include "cli/interrupt.h"

#include <atomic>

namespace paceline::cli {
namespace {

std::atomic<bool> interrupt_arrived = false;

void note_interrupt(int /*signal*/) { interrupt_arrived = true; }

}  // namespace

InterruptWatch::InterruptWatch() {
  interrupt_arrived = false;
  ::sigaction(SIGINT, nullptr, &previous_);
  if (previous_.sa_handler == SIG_IGN) return;  // A script's background job is meant to go on.
  struct sigaction action {};
  action.sa_handler = note_interrupt;
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  ::sigaction(SIGINT, &action, nullptr);
}

InterruptWatch::~InterruptWatch() { ::sigaction(SIGINT, &previous_, nullptr); }

bool InterruptWatch::interrupted() { return interrupt_arrived; }

}  // namespace paceline::cli
