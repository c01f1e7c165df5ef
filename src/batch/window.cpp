#include "batch/window.h"

#include <utility>

namespace paceline::batch {

Window::Place Window::reserve(std::size_t request_bytes) {
  slots_.push_back({.bytes = request_bytes});
  bytes_ += request_bytes;
  return first_ + std::ssize(slots_) - 1;
}

void Window::fill(Place place, std::string result) {
  Slot& slot = slots_[static_cast<std::size_t>(place - first_)];
  bytes_ -= slot.bytes;
  result.shrink_to_fit();
  slot.bytes = result.size();
  slot.result = std::move(result);
  bytes_ += slot.bytes;
}

std::string Window::take_ready() {
  std::string ready;
  while (!slots_.empty()) {
    const Slot& slot = slots_.front();
    if (!slot.result) break;
    ready += *slot.result;
    bytes_ -= slot.bytes;
    slots_.pop_front();
    ++first_;
  }
  return ready;
}

}  // namespace paceline::batch
