#include <utility>

#include "engine/mailbox.h"
#include "paceline/engine.h"

namespace paceline {

RequestHandle::RequestHandle(std::shared_ptr<Mailbox> mailbox) : mailbox_(std::move(mailbox)) {}

RequestHandle::RequestHandle(RequestHandle&& other) noexcept = default;

RequestHandle& RequestHandle::operator=(RequestHandle&& other) noexcept {
  if (this == &other) return *this;
  const RequestHandle dropped(std::move(*this));
  mailbox_ = std::move(other.mailbox_);
  return *this;
}

RequestHandle::~RequestHandle() {
  if (!mailbox_) return;
  mailbox_->on_news(nullptr);
  mailbox_->cancel();
}

std::optional<Piece> RequestHandle::read() { return mailbox_->read(); }

std::optional<Piece> RequestHandle::try_read() { return mailbox_->try_read(); }

void RequestHandle::on_news(std::function<void()> wake) { mailbox_->on_news(std::move(wake)); }

bool RequestHandle::wait_for(std::chrono::milliseconds timeout) const {
  return mailbox_->wait_for(timeout);
}

const Result& RequestHandle::result() const { return mailbox_->result(); }

void RequestHandle::cancel() {
  if (mailbox_) mailbox_->cancel();
}

std::string_view to_string(FinishDetail detail) {
  switch (detail) {
    case FinishDetail::eos:
      return "eos";
    case FinishDetail::stop_string:
      return "stop_string";
    case FinishDetail::stop_token:
      return "stop_token";
    case FinishDetail::max_tokens:
      return "max_tokens";
    case FinishDetail::context_full:
      return "context_full";
    case FinishDetail::out_of_memory:
      return "out_of_memory";
    case FinishDetail::cancelled:
      return "cancelled";
    case FinishDetail::error:
      break;
  }
  return "error";
}

}  // namespace paceline
