#include "openai/json.h"

#include <charconv>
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

/// The code unit of an escape such as \ud83c at `at`, or 0.
unsigned escaped_unit(std::string_view text, std::size_t at) {
  if (at + 6 > text.size() || text.substr(at, 2) != "\\u") return 0;
  unsigned unit = 0;
  const char* digits = text.data() + at + 2;
  return std::from_chars(digits, digits + 4, unit, 16).ptr == digits + 4 ? unit : 0;
}

/// Empty if there is nothing to mend.
std::string with_whole_characters(std::string_view text) {
  const auto is_half = [&](std::size_t at, unsigned first) {
    return escaped_unit(text, at) >> 10 == first >> 10;
  };
  std::string mended;
  for (std::size_t at = text.find('\\'); at != text.npos; at = text.find('\\', at + 2)) {
    if (is_half(at, 0xD800) && is_half(at + 6, 0xDC00)) {
      at += 6;
    } else if (is_half(at, 0xD800) || is_half(at, 0xDC00)) {
      if (mended.empty()) mended = text;
      mended.replace(at + 2, 4, "fffd");
    }
  }
  return mended;
}

}  // namespace

Json parse_body(std::string_view text) {
  require_utf8(text, "the request");
  // The parser would take a NUL for the end of the text, and ignore the rest.
  if (const std::size_t nul = text.find('\0'); nul != std::string_view::npos) {
    fail(ErrorKind::invalid_argument, "the request is not valid JSON: byte {} is NUL", nul + 1);
  }
  try {
    const std::string mended = with_whole_characters(text);
    return parse_json(mended.empty() ? text : mended, "the request", ErrorKind::invalid_argument);
  } catch (const Error& error) {
    throw Error(error.kind(), place_within_request(error.what()));
  }
}

}  // namespace paceline::openai
