#include "engine/turns.h"

#include <algorithm>

namespace paceline {

void Turns::Seat::take() {
  if (turns_ == nullptr) return;
  std::unique_lock lock(turns_->mutex_);
  turns_->waiting_.push_back(this);
  if (turns_->holder_ == this) turns_->release();
  used_ = std::max(used_, turns_->floor_);
  turns_->hand_over();
  turns_->changed_.wait(lock, [&] { return turns_->holder_ == this; });
}

void Turns::Seat::rest() {
  if (turns_ == nullptr) return;
  const std::lock_guard lock(turns_->mutex_);
  if (turns_->holder_ != this) return;
  turns_->release();
  // Time that nobody else wanted is not held against it.
  if (turns_->waiting_.empty()) turns_->floor_ = used_;
  turns_->hand_over();
}

int Turns::waiting() const {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(waiting_.size());
}

void Turns::release() {
  holder_->used_ += clock_() - held_since_;
  holder_ = nullptr;
}

void Turns::hand_over() {
  if (holder_ != nullptr || waiting_.empty()) return;
  const auto next = std::ranges::min_element(waiting_, {}, &Seat::used_);
  holder_ = *next;
  waiting_.erase(next);
  held_since_ = clock_();
  floor_ = std::max(floor_, holder_->used_);
  changed_.notify_all();
}

}  // namespace paceline
