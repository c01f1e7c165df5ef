#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "text/jinja/value.h"

// Python's operations on strings. Each keeps track of the bytes that a user wrote.
namespace paceline::jinja {

bool is_python_space(char32_t code);
/// Like std::string::find, but never quadratic.
std::size_t find_text(std::string_view text, std::string_view wanted, std::size_t from);
/// The offset of a character, or the text's size if it has too few.
std::size_t offset_of_character(std::string_view text, std::int64_t index);
MarkedText slice_characters(const MarkedText& text, std::int64_t first, std::int64_t last);

enum class Side { left, right, both };

/// Removes any of `characters`, or white space if none are given.
MarkedText strip(const MarkedText& text, const Value& characters, Side side);
/// Adds `fill` on the given side until the text has `width` characters.
MarkedText pad(const MarkedText& text, std::int64_t width, const MarkedText& fill, Side side);
/// Cuts at most `limit` times, or without end if that is negative, starting from the given side.
/// Without a separator, cuts at runs of white space.
Items split(const MarkedText& text, const Value& separator, std::int64_t limit, Side from);
Items split_lines(const MarkedText& text, bool keep_ends);
Value join(const MarkedText& separator, const Items& items);
MarkedText replace(const MarkedText& text, std::string_view old, const MarkedText& with,
                   std::int64_t limit);

MarkedText to_lower(const MarkedText& text);
MarkedText to_upper(const MarkedText& text);
/// Upper case at the start and after each character that passes `ends_word`; lower case elsewhere.
MarkedText capitalize(const MarkedText& text, bool (*ends_word)(char32_t) = nullptr);
/// Whether the text has cased letters, and all of them are upper case, or all lower.
bool has_only_case(std::string_view text, bool upper);

}  // namespace paceline::jinja
