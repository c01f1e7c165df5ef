#include "server/visit.h"

#include <fmt/core.h>

#include <array>
#include <cctype>
#include <ctime>
#include <random>
#include <utility>

#include "support/files.h"

namespace paceline::server {
namespace {

/// As nginx logs a request whose client had gone.
constexpr int kClientGone = 499;

std::string utc_time() {
  const std::time_t now = std::time(nullptr);
  std::tm fields{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&now, &fields))};
}

/// Random, because a count would tell one client how busy the others are.
std::string fresh_token() {
  thread_local std::random_device entropy;
  return fmt::format("{:08x}{:08x}{:08x}", entropy(), entropy(), entropy());
}

bool is_usable_id(std::string_view id) { return id.size() <= 128 && is_plain_name(id); }

/// A message as far as its first quotation, which may hold the client's text.
std::string without_quotations(std::string_view message) {
  constexpr std::size_t kLongest = 200;
  for (std::size_t i = 0; i < message.size(); ++i) {
    const char c = message[i];
    const bool is_apostrophe = i > 0 && std::isalpha(message[i - 1]) != 0;
    const bool quotes = c == '"' || c == '{' || (c == '\'' && !is_apostrophe);
    if (quotes || c < ' ' || c > '~' || i == kLongest) {
      return fmt::format("{}...", message.substr(0, i));
    }
  }
  return std::string(message);
}

}  // namespace

Visit::Visit(Service& service, std::shared_ptr<Exchange> exchange, const HttpRequest& request,
             std::string_view path, ErrorForm error_form, bool quiet)
    : service_(&service),
      exchange_(std::move(exchange)),
      // The parser lets only visible ASCII into a method.
      who_and_what_(fmt::format("{} {:.16} {}", request.peer,
                                request.method.empty() ? "-" : request.method, path)),
      token_(fresh_token()),
      id_(is_usable_id(request.id) ? request.id : token_),
      error_form_(error_form),
      quiet_(quiet) {}

void Visit::respond(HttpResponse response, std::string_view note) {
  add_common_headers(response);
  record(response.status, note);
  exchange_->respond(response);
}

void Visit::open_stream() {
  HttpResponse head{.content_type = "text/event-stream; charset=utf-8",
                    .headers = {{"X-Accel-Buffering", "no"}}};  // Or nginx would hold it back.
  add_common_headers(head);
  exchange_->open_stream(head, ": keep-alive\n\n");
}

void Visit::close_stream(std::string_view note) {
  record(200, note);
  exchange_->close_stream();
}

HttpResponse Visit::error_response(const Refusal& refusal) {
  note_failure(refusal);
  return server::error_response(refusal, error_form_);
}

void Visit::note_failure(const Refusal& refusal) {
  failure_ =
      fmt::format(" error={} cause=\"{}\"", refusal.code, without_quotations(refusal.what()));
}

ServedModel& Visit::pick_model(const std::optional<std::string>& name, Task task) {
  ServedModel& model = service_->pick(name, task);
  if (service_->models.size() > 1) model_ = &model;
  return model;
}

double Visit::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - arrival_).count();
}

void Visit::add_common_headers(HttpResponse& response) const {
  response.headers.emplace_back("X-Request-Id", id_);
  if (error_form_ == ErrorForm::anthropic) response.headers.emplace_back("Request-Id", id_);
  response.headers.emplace_back("Cache-Control", "no-store");
  response.headers.emplace_back("X-Content-Type-Options", "nosniff");
  // Without a key, this would let any site that the user visits read from their server.
  if (service_->options.api_key) response.headers.emplace_back("Access-Control-Allow-Origin", "*");
}

void Visit::record(int status, std::string_view note) {
  if (!exchange_->is_connected()) status = kClientGone;
  ++service_->responses_by_status[status];
  if (quiet_ && status == 200) return;
  service_->options.log(fmt::format("{} {} {} {:.3f}s{}{}{} id={}{}", utc_time(), who_and_what_,
                                    status, seconds(), note.empty() ? "" : " ", note,
                                    model_ != nullptr ? " model=" + model_->name : "", id_,
                                    failure_));
}

}  // namespace paceline::server
