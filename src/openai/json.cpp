#include "openai/json.h"

#include <utility>

#include "support/error.h"
#include "support/json_file.h"
#include "support/unicode.h"

namespace paceline::openai {
namespace {

/// The parser counts lines from the request's start, which must not be taken for its file's.
std::string place_within_request(std::string message) {
  using Change = std::pair<std::string_view, std::string_view>;
  for (const auto& [from, to] :
       {Change{"at line 1, ", "at "}, Change{"at line ", "at its line "}}) {
    const std::size_t at = message.find(from);
    if (at != std::string::npos) message.replace(at, from.size(), to);
  }
  return message;
}

}  // namespace

Json parse_body(std::string_view text) {
  require_utf8(text, "the request");
  // The parser would take a NUL for the end of the text, and ignore the rest.
  if (const std::size_t nul = text.find('\0'); nul != std::string_view::npos) {
    fail(ErrorKind::invalid_argument, "the request is not valid JSON: byte {} is NUL", nul + 1);
  }
  try {
    return parse_json(text, "the request", ErrorKind::invalid_argument);
  } catch (const Error& error) {
    throw Error(error.kind(), place_within_request(error.what()));
  }
}

std::string print_json(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace paceline::openai
