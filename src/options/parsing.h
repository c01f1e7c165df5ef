#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Readers of values that are written as text. Each throws an Error that says "must be EXPECTED, not
// VALUE".

namespace paceline {

int parse_integer(std::string_view text);
int parse_integer(std::string_view text, int least, int most);
float parse_number(std::string_view text);
/// Any signed or unsigned 64-bit integer, as its bits.
std::uint64_t parse_seed(std::string_view text);
/// Bytes, from such as "2GiB", "1.5G", "500MB" or "4096". K, M, G and T alone are powers of 1024.
std::uint64_t parse_size(std::string_view text);
/// The place of `text` among `names`.
std::size_t parse_choice(std::string_view text, std::span<const std::string_view> names);
std::vector<std::string> parse_list(std::string_view text);

}  // namespace paceline
