#include "cli/interrupt.h"

#include <atomic>

namespace paceline::cli {
namespace {

std::atomic<bool> interrupt_arrived = false;

/// What the outermost watch replaced.
std::atomic<const struct sigaction*> usual_action = nullptr;

void note_interrupt(int /*signal*/) {
  interrupt_arrived = true;
  ::sigaction(SIGINT, usual_action, nullptr);
}

}  // namespace

InterruptWatch::InterruptWatch() {
  interrupt_arrived = false;
  ::sigaction(SIGINT, nullptr, &previous_);
  if (previous_.sa_handler == SIG_IGN) return;  // A script's background job is meant to go on.
  is_outermost_ = usual_action == nullptr;
  if (is_outermost_) usual_action = &previous_;
  struct sigaction action {};
  action.sa_handler = note_interrupt;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGINT, &action, nullptr);
}

InterruptWatch::~InterruptWatch() {
  ::sigaction(SIGINT, &previous_, nullptr);
  if (is_outermost_) usual_action = nullptr;
}

bool InterruptWatch::interrupted() { return interrupt_arrived; }

}  // namespace paceline::cli
