#include "openai/json.h"

#include "base/error.h"
#include "formats/json_file.h"
#include "text/unicode.h"

namespace paceline::openai {

Json parse_body(std::string_view text) {
  require_utf8(text, "the request");
  // The parser would take a NUL for the end of the text, and ignore the rest.
  if (const std::size_t nul = text.find('\0'); nul != std::string_view::npos) {
    fail(ErrorKind::invalid_argument, "the request is not valid JSON: byte {} is NUL", nul + 1);
  }
  try {
    return parse_json(text, "the request", ErrorKind::invalid_argument);
  } catch (const Error& error) {
    // "Line 1" would mislead about a request that is one line of a file.
    constexpr std::string_view kFirstLine = "line 1, ";
    std::string message = error.what();
    if (const std::size_t at = message.find(kFirstLine); at != std::string::npos) {
      message.erase(at, kFirstLine.size());
    }
    throw Error(error.kind(), message);
  }
}

std::string print_json(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace paceline::openai
