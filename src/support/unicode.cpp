#include "support/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "support/error.h"

namespace paceline {
namespace {

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

utf8proc_category_t category_of(char32_t code) {
  return utf8proc_category(static_cast<std::int32_t>(code));
}

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = category_of(code);
  return category >= first && category <= last;
}

int combining_class(std::int32_t code) { return utf8proc_get_property(code)->combining_class; }

/// utf8proc can do this in one call, but it orders a run of marks in quadratic time.
std::vector<std::int32_t> decompose(std::string_view text, bool compatibility) {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatibility ? UTF8PROC_COMPAT : 0));
  std::vector<std::int32_t> codes;
  std::array<std::int32_t, 32> parts{};  // The longest decomposition has 18.
  for (std::size_t at = 0; at < text.size();) {
    const Character character = character_at(text, at);
    const auto count = utf8proc_decompose_char(static_cast<std::int32_t>(character.code),
                                               parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    at += character.size;
  }
  const auto is_starter = [](std::int32_t code) { return combining_class(code) == 0; };
  for (auto run = codes.begin(); run != codes.end();) {
    run = std::find_if_not(run, codes.end(), is_starter);
    const auto end = std::find_if(run, codes.end(), is_starter);
    std::stable_sort(run, end,
                     [](auto a, auto b) { return combining_class(a) < combining_class(b); });
    run = end;
  }
  return codes;
}

}  // namespace

Utf8Prefix scan_utf8(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {Utf8Prefix::Kind::character, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Utf8Prefix::Kind::invalid, 1};
  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (std::size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {Utf8Prefix::Kind::unfinished, i};
    const auto byte = static_cast<unsigned char>(bytes[i]);
    if (byte < low || byte > high) return {Utf8Prefix::Kind::invalid, i};
    low = 0x80;
    high = 0xBF;
  }
  return {Utf8Prefix::Kind::character, size};
}

std::optional<std::size_t> find_invalid_utf8(std::string_view bytes) {
  for (std::size_t at = 0; at < bytes.size();) {
    const Utf8Prefix prefix = scan_utf8(bytes.substr(at));
    if (prefix.kind != Utf8Prefix::Kind::character) return at;
    at += prefix.size;
  }
  return std::nullopt;
}

void require_utf8(std::string_view bytes, std::string_view name) {
  if (const auto offset = find_invalid_utf8(bytes)) {
    fail(ErrorKind::invalid_argument, "{} is not valid UTF-8: byte 0x{:02X} at offset {}", name,
         static_cast<unsigned char>(bytes[*offset]), *offset);
  }
}

std::string quote_for_error(std::string_view bytes) {
  constexpr std::size_t kLongest = 60;
  std::string quoted = "'";
  std::size_t at = 0;
  while (at < std::min(bytes.size(), kLongest)) {
    const auto byte = static_cast<unsigned char>(bytes[at]);
    const Utf8Prefix prefix = scan_utf8(bytes.substr(at));
    if (prefix.kind == Utf8Prefix::Kind::character && byte >= ' ') {
      quoted += bytes.substr(at, prefix.size);
      at += prefix.size;
    } else {
      quoted += fmt::format("\\x{:02X}", byte);
      ++at;
    }
  }
  return quoted + (at < bytes.size() ? "...'" : "'");
}

Character character_at(std::string_view text, std::size_t offset) {
  const auto lead = static_cast<unsigned char>(text[offset]);
  if (lead < 0x80) return {lead, 1};
  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  char32_t code = lead & (0x7FU >> size);
  for (std::size_t i = 1; i < size; ++i) code = code << 6 | (text[offset + i] & 0x3F);
  return {code, size};
}

Character character_before(std::string_view text, std::size_t offset) {
  do {
    --offset;
  } while (is_continuation(text[offset]));
  return character_at(text, offset);
}

std::size_t count_characters(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), is_continuation);
}

void append_utf8(char32_t code, std::string& text) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int continuations = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xFF80U >> continuations | code >> (6 * continuations));
  for (int i = continuations - 1; i >= 0; --i) {
    text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
  }
}

std::size_t skip_forward(std::string_view text, std::size_t offset, CharacterTest test) {
  while (offset < text.size()) {
    const Character character = character_at(text, offset);
    if (!test(character.code)) break;
    offset += character.size;
  }
  return offset;
}

std::size_t skip_backward(std::string_view text, std::size_t offset, CharacterTest test) {
  while (offset > 0) {
    const Character character = character_before(text, offset);
    if (!test(character.code)) break;
    offset -= character.size;
  }
  return offset;
}

std::size_t grapheme_end(std::string_view text, std::size_t offset) {
  std::int32_t state = 0;
  Character last = character_at(text, offset);
  for (offset += last.size; offset < text.size(); offset += last.size) {
    const Character next = character_at(text, offset);
    if (utf8proc_grapheme_break_stateful(static_cast<std::int32_t>(last.code),
                                         static_cast<std::int32_t>(next.code), &state)) {
      break;
    }
    last = next;
  }
  return offset;
}

bool is_white_space(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  return code == 0x85 || in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_letter(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_digit(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_ND; }

bool is_printable(char32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_word_character(char32_t code) {
  const bool is_joiner = code == 0x200C || code == 0x200D;
  const bool is_enclosed_letter =
      (code >= U'Ⓐ' && code <= U'ⓩ') ||
      (code >= 0x1F130 && code <= 0x1F189 && (code - 0x1F130) % 32 < 26);
  return is_joiner || is_enclosed_letter || category_of(code) == UTF8PROC_CATEGORY_PC ||
         in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL);
}

bool is_control(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
}

bool is_nonspacing_mark(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_MN; }

bool is_upper(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_LU; }
bool is_lower(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_LL; }

void append_lower(char32_t code, std::string& text) {
  append_utf8(utf8proc_tolower(static_cast<std::int32_t>(code)), text);
  if (code == U'İ') append_utf8(0x307, text);  // It keeps its dot.
}

void append_upper(char32_t code, std::string& text) {
  if (code == U'ß') {
    text += "SS";
  } else {
    append_utf8(utf8proc_toupper(static_cast<std::int32_t>(code)), text);
  }
}

std::string to_normal_form(std::string_view text, NormalForm form) {
  std::vector<std::int32_t> codes =
      decompose(text, form == NormalForm::nfkc || form == NormalForm::nfkd);
  std::string normal;
  for (auto begin = codes.begin(); begin != codes.end();) {
    // utf8proc lets a Hangul syllable swallow U+11A7, which composes with nothing.
    const auto end = std::find(begin + 1, codes.end(), 0x11A7);
    auto count = end - begin;
    if (form == NormalForm::nfc || form == NormalForm::nfkc) {
      constexpr auto kCompose = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
      count = utf8proc_normalize_utf32(&*begin, count, kCompose);
    }
    std::for_each(begin, begin + count, [&](std::int32_t code) { append_utf8(code, normal); });
    begin = end;
  }
  return normal;
}

}  // namespace paceline
