#include "server/refusal.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "openai/response.h"

namespace paceline::server {
namespace {

std::string usual_code(int status) {
  switch (status) {
    case 401:
      return "invalid_api_key";
    case 404:
      return "not_found";
    case 413:
    case 431:
      return "request_too_large";
    case 429:
      return "rate_limit_exceeded";
    case 503:
      return "server_busy";
    default:
      return status < 500 ? "invalid_request_error" : "server_error";
  }
}

/// A complaint about a field starts with its name, as in "messages[0].role must be".
openai::Json named_field(std::string_view message) {
  const std::string_view word = message.substr(0, message.find(' '));
  const std::string_view rest = message.substr(word.size());
  for (const char* next : {" must ", " may ", " has ", " is ", " needs ", " lists ", " strings "}) {
    if (rest.starts_with(next)) return word;
  }
  return nullptr;
}

HttpResponse response_with(int status, openai::Json error, openai::Json param) {
  error["param"] = std::move(param);
  HttpResponse response{.status = status, .body = openai::print_json({{"error", error}})};
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (status == 429 || status == 503) response.headers.emplace_back("Retry-After", "1");
  return response;
}

}  // namespace

Refusal::Refusal(int status, const std::string& message, std::string code)
    : std::runtime_error(message),
      status(status),
      code(code.empty() ? usual_code(status) : std::move(code)) {}

HttpResponse error_response(const Refusal& refusal) {
  const char* type = refusal.status >= 500   ? "server_error"
                     : refusal.status == 429 ? "rate_limit_error"
                                             : "invalid_request_error";
  return response_with(refusal.status,
                       {{"message", refusal.what()}, {"type", type}, {"code", refusal.code}},
                       refusal.code == "model_not_found" ? openai::Json("model") : openai::Json());
}

HttpResponse current_error_response() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return error_response(refusal);
  } catch (const Error& error) {
    const openai::Json object = openai::error_object(error);
    if (object["type"] == "server_error") return response_with(500, object, nullptr);
    const bool too_long = error.kind() == ErrorKind::context_length_exceeded;
    return response_with(400, object, too_long ? openai::Json() : named_field(error.what()));
  } catch (const std::exception& error) {
    return error_response(Refusal(500, error.what()));
  }
}

}  // namespace paceline::server
