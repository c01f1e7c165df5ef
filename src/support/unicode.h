#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace paceline {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

/// What some bytes, which need not be UTF-8, start with.
struct Utf8Prefix {
  enum class Kind { character, unfinished, invalid };
  Kind kind;
  std::size_t size;  ///< At least 1. Bad bytes are grouped as Unicode recommends for U+FFFD.
};
Utf8Prefix scan_utf8(std::string_view bytes);

std::optional<std::size_t> find_invalid_utf8(std::string_view bytes);
/// Throws an invalid_argument Error that starts with `name` and gives the offset.
void require_utf8(std::string_view bytes, std::string_view name);
/// A short, quoted, single-line form of any bytes, for an error message.
std::string quote_for_error(std::string_view bytes);

// The rest is for valid UTF-8 only.

struct Character {
  char32_t code;
  std::size_t size;
};
Character character_at(std::string_view text, std::size_t offset);
Character character_before(std::string_view text, std::size_t offset);
std::size_t count_characters(std::string_view text);
void append_utf8(char32_t code, std::string& text);

using CharacterTest = bool (*)(char32_t);
/// The end of the run of passing characters that starts at `offset`.
std::size_t skip_forward(std::string_view text, std::size_t offset, CharacterTest test);
/// The start of the run of passing characters that ends at `offset`.
std::size_t skip_backward(std::string_view text, std::size_t offset, CharacterTest test);

/// The end of the extended grapheme cluster that starts at `offset`.
std::size_t grapheme_end(std::string_view text, std::size_t offset);

/// Unicode's White_Space property.
bool is_white_space(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_printable(char32_t code);
/// Letters, marks, digits and connectors: what `\w` matches.
bool is_word_character(char32_t code);
/// The categories Cc, Cf and Co.
bool is_control(char32_t code);
bool is_nonspacing_mark(char32_t code);
bool is_upper(char32_t code);
bool is_lower(char32_t code);
void append_lower(char32_t code, std::string& text);
void append_upper(char32_t code, std::string& text);

enum class NormalForm { nfc, nfd, nfkc, nfkd };
std::string to_normal_form(std::string_view text, NormalForm form);

}  // namespace paceline
