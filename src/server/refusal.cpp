#include "server/refusal.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "openai/answer.h"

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
std::string named_field(std::string_view message) {
  const std::string_view word = message.substr(0, message.find(' '));
  const std::string_view rest = message.substr(word.size());
  for (const char* next : {" must ", " may ", " has ", " is ", " needs ", " lists ", " strings "}) {
    if (rest.starts_with(next)) return std::string(word);
  }
  return {};
}

openai::Json openai_error(const Refusal& refusal) {
  const char* type = refusal.status >= 500   ? "server_error"
                     : refusal.status == 429 ? "rate_limit_error"
                                             : "invalid_request_error";
  return {{"error",
           {{"message", refusal.what()},
            {"type", type},
            {"code", refusal.code},
            {"param", refusal.param.empty() ? openai::Json() : openai::Json(refusal.param)}}}};
}

}  // namespace

Refusal::Refusal(int status, const std::string& message, std::string code, std::string param)
    : std::runtime_error(message),
      status(status),
      code(code.empty() ? usual_code(status) : std::move(code)),
      param(std::move(param)) {}

Refusal current_refusal() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::context_length_exceeded) {
      return {400, error.what(), "context_length_exceeded"};
    }
    if (error.kind() != ErrorKind::invalid_argument) return {500, error.what()};
    return {400, error.what(), "", named_field(error.what())};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

HttpResponse error_response(const Refusal& refusal, ErrorForm form) {
  const int status = refusal.status;
  HttpResponse response{
      .status = status,
      .body = print_json(form == ErrorForm::openai
                             ? openai_error(refusal)
                             : openai::anthropic_error({status, refusal.what()}))};
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (status == 415) response.headers.emplace_back("Accept-Encoding", "identity");
  if (status == 429 || status == 503) response.headers.emplace_back("Retry-After", "1");
  return response;
}

}  // namespace paceline::server
