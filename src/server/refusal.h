#pragma once

#include <stdexcept>
#include <string>

#include "server/http.h"

namespace paceline::server {

/// A request that is turned away with a status of its own. An Error is a 400 or a 500.
struct Refusal : std::runtime_error {
  /// Without a `code`, it has the usual one for its status.
  Refusal(int status, const std::string& message, std::string code = {});

  int status;
  std::string code;
};

/// OpenAI's error body.
HttpResponse error_response(const Refusal& refusal);
/// The same for whatever exception is being handled.
HttpResponse current_error_response();

}  // namespace paceline::server
