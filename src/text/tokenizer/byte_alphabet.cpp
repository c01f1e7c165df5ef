#include "text/tokenizer/byte_alphabet.h"

#include <fmt/core.h>

#include <array>
#include <charconv>

#include "support/unicode.h"

namespace paceline {
namespace {

struct ByteAlphabet {
  std::array<char32_t, 256> letters{};
  std::array<std::optional<char>, 256 + 68> bytes{};
};

/// Bytes that are visible in Latin-1 stand for themselves; the other 68 take codes from 256 on.
constexpr ByteAlphabet kByteAlphabet = [] {
  ByteAlphabet alphabet;
  char32_t next_spare = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    alphabet.letters[byte] = visible ? byte : next_spare++;
    alphabet.bytes[alphabet.letters[byte]] = std::optional(static_cast<char>(byte));
  }
  return alphabet;
}();

}  // namespace

std::string to_byte_alphabet(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) {
    append_utf8(kByteAlphabet.letters[static_cast<unsigned char>(byte)], spelling);
  }
  return spelling;
}

std::optional<std::string> from_byte_alphabet(std::string_view spelling) {
  std::string bytes;
  for (std::size_t at = 0; at < spelling.size();) {
    const auto [code, size] = character_at(spelling, at);
    const auto byte = code < kByteAlphabet.bytes.size() ? kByteAlphabet.bytes[code] : std::nullopt;
    if (!byte) return std::nullopt;
    bytes += *byte;
    at += size;
  }
  return bytes;
}

std::string to_byte_token(unsigned char byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<char> from_byte_token(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) {
    return std::nullopt;
  }
  unsigned char byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5])
    return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace paceline
