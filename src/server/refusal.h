#pragma once

#include <stdexcept>
#include <string>

#include "server/http.h"

namespace paceline::server {

/// A request that is turned away with a status of its own. An Error is a 400 or a 500.
struct Refusal : std::runtime_error {
  /// Without a `code`, it has the usual one for its status.
  Refusal(int status, const std::string& message, std::string code = {}, std::string param = {});

  int status;
  std::string code;
  std::string param;  ///< The field at fault, if one is.
};

/// Whatever exception is being handled.
Refusal current_refusal();

enum class ErrorForm { openai, anthropic };

HttpResponse error_response(const Refusal& refusal, ErrorForm form);

}  // namespace paceline::server
