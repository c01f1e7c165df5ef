#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace paceline {

/// Byte-level vocabularies spell each byte as one visible character, as GPT-2's did: a space is Ġ.
std::string to_byte_alphabet(std::string_view bytes);
/// Nothing if the spelling has a character from outside that alphabet.
std::optional<std::string> from_byte_alphabet(std::string_view spelling);

/// SentencePiece vocabularies spell a lone byte as <0x0A>.
std::string to_byte_token(unsigned char byte);
std::optional<char> from_byte_token(std::string_view spelling);

}  // namespace paceline
