#include "openai/utf8.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"

namespace paceline::openai {
namespace {

bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

/// The bytes of the character that starts `text`, or 0 where it is ill-formed.
std::size_t character_bytes(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;

  char32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!is_continuation(byte)) return 0;
    code = code << 6 | (byte & 0x3fU);
  }
  constexpr std::array<char32_t, 5> kLeastForLength = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < kLeastForLength[length] || code > 0x10ffff || surrogate ? 0 : length;
}

}  // namespace

std::size_t valid_utf8_prefix(std::string_view text) {
  std::size_t valid = 0;
  while (valid < text.size()) {
    const std::size_t length = character_bytes(text.substr(valid));
    if (length == 0) break;
    valid += length;
  }
  return valid;
}

void require_utf8(std::string_view text, std::string_view name, ErrorKind on_failure) {
  if (const std::size_t valid = valid_utf8_prefix(text); valid < text.size()) {
    fail(on_failure, "{} has invalid UTF-8 at byte {} (0x{:02X})", name, valid + 1,
         static_cast<unsigned char>(text[valid]));
  }
}

std::size_t count_characters(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), is_continuation);
}

std::string_view utf8_head(std::string_view text, std::size_t bytes) {
  return text.substr(0, valid_utf8_prefix(text.substr(0, bytes)));
}

}  // namespace paceline::openai
