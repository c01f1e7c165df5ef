#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "server/http.h"
#include "server/refusal.h"
#include "server/service.h"

namespace paceline::server {

/// One exchange, and what every one of them gets: the common headers, a count and a line in the
/// log.
class Visit {
 public:
  /// `path` is for the log, so it must be safe there. With `quiet`, only a failure is logged.
  Visit(Service& service, std::shared_ptr<Exchange> exchange, const HttpRequest& request,
        std::string_view path, ErrorForm error_form = ErrorForm::openai, bool quiet = false);

  /// `note` ends the line in the log.
  void respond(HttpResponse response, std::string_view note = {});
  void refuse(const Refusal& refusal) { respond(error_response(refusal)); }
  void open_stream();
  void close_stream(std::string_view note);

  // A worker may call these three, while the loop waits for it.
  /// In the form of the route's API. The log will give the cause.
  HttpResponse error_response(const Refusal& refusal);
  void note_failure(const Refusal& refusal);
  /// As Service::pick. The log will name the model, if there are several.
  ServedModel& pick_model(const std::optional<std::string>& name, Task task = Task::generate);

  /// Unique to this exchange.
  const std::string& token() const { return token_; }
  Service& service() const { return *service_; }
  Exchange& exchange() const { return *exchange_; }
  /// Since the request arrived.
  double seconds() const;

 private:
  void add_common_headers(HttpResponse& response) const;
  void record(int status, std::string_view note);

  Service* service_;
  std::shared_ptr<Exchange> exchange_;
  std::string who_and_what_;
  std::string token_;
  std::string id_;  ///< The client's, or else the token.
  const ServedModel* model_ = nullptr;
  std::string failure_;
  ErrorForm error_form_;
  bool quiet_;
  std::chrono::steady_clock::time_point arrival_ = std::chrono::steady_clock::now();
};

}  // namespace paceline::server
