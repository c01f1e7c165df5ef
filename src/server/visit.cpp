#include "server/visit.h"

#include <fmt/core.h>

#include <array>
#include <ctime>
#include <utility>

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

}  // namespace

Visit::Visit(Service& service, std::shared_ptr<Exchange> exchange, const HttpRequest& request,
             std::string_view path, ErrorForm error_form, bool quiet)
    : service_(&service),
      exchange_(std::move(exchange)),
      // The parser lets only visible ASCII into a method.
      who_and_what_(fmt::format("{} {:.16} {}", request.peer,
                                request.method.empty() ? "-" : request.method, path)),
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

HttpResponse Visit::error_response(const Refusal& refusal) const {
  return server::error_response(refusal, error_form_);
}

double Visit::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - arrival_).count();
}

void Visit::add_common_headers(HttpResponse& response) const {
  response.headers.emplace_back("Cache-Control", "no-store");
  response.headers.emplace_back("X-Content-Type-Options", "nosniff");
  // Without a key, this would let any site that the user visits read from their server.
  if (service_->options.api_key) response.headers.emplace_back("Access-Control-Allow-Origin", "*");
}

void Visit::record(int status, std::string_view note) {
  if (!exchange_->is_connected()) status = kClientGone;
  ++service_->metrics.responses_by_status[status];
  if (quiet_ && status == 200) return;
  service_->options.log(fmt::format("{} {} {} {:.3f}s{}{}", utc_time(), who_and_what_, status,
                                    seconds(), note.empty() ? "" : " ", note));
}

}  // namespace paceline::server
