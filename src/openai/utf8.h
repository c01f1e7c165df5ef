#pragma once

#include <cstddef>
#include <string_view>

#include "paceline/types.h"

namespace paceline::openai {

/// How many bytes at the start of `text` are whole, well-formed characters.
std::size_t valid_utf8_prefix(std::string_view text);

/// Throws an Error of kind `on_failure` that names the text and its first bad byte.
void require_utf8(std::string_view text, std::string_view name, ErrorKind on_failure);

/// Counts the bytes that start a character, so the counts of a text's pieces add up.
std::size_t count_characters(std::string_view text);

/// At most `bytes` from the start of valid text, cut between characters.
std::string_view utf8_head(std::string_view text, std::size_t bytes);

}  // namespace paceline::openai
