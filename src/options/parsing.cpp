#include "options/parsing.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include "support/error.h"
#include "support/unicode.h"

namespace paceline {
namespace {

[[noreturn]] void refuse_value(std::string_view expected, std::string_view text) {
  fail(ErrorKind::invalid_argument, "must be {}, not {}", expected, quote_for_error(text));
}

template <class T>
std::optional<T> read_whole(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<double> bytes_in_unit(std::string_view text) {
  std::string unit;
  for (const unsigned char c : text) {
    if (c != ' ') unit += static_cast<char>(std::tolower(c));
  }
  if (unit.empty() || unit == "b") return 1;
  const std::size_t power = std::string_view("kmgt").find(unit.front());
  const std::string rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "ib" || rest == "b")) return {};
  return std::pow(rest == "b" ? 1000 : 1024, power + 1);
}

}  // namespace

int parse_integer(std::string_view text) {
  if (const auto value = read_whole<int>(text)) return *value;
  refuse_value(read_whole<std::int64_t>(text) ? "an integer in the 32-bit range" : "an integer",
               text);
}

int parse_integer(std::string_view text, int least, int most) {
  const auto value = read_whole<int>(text);
  if (value && *value >= least && *value <= most) return *value;
  refuse_value(fmt::format("an integer from {} to {}", least, most), text);
}

float parse_number(std::string_view text) {
  // Through a double, as a number in JSON goes, so that both give the same bits.
  const auto value = read_whole<double>(text);
  if (!value || std::isnan(*value)) refuse_value("a number", text);
  if (std::abs(*value) > std::numeric_limits<float>::max())
    refuse_value("in the range of a float", text);
  return static_cast<float>(*value);
}

std::uint64_t parse_seed(std::string_view text) {
  if (const auto value = read_whole<std::uint64_t>(text)) return *value;
  if (const auto value = read_whole<std::int64_t>(text)) return static_cast<std::uint64_t>(*value);
  refuse_value("a 64-bit integer", text);
}

std::uint64_t parse_size(std::string_view text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const double bytes = read_whole<double>(text.substr(0, digits)).value_or(0) *
                       bytes_in_unit(text.substr(digits)).value_or(0);
  if (bytes < 1 || bytes >= 0x1p63) refuse_value("a size such as 2GiB or 500MB", text);
  return static_cast<std::uint64_t>(bytes);
}

std::size_t parse_choice(std::string_view text, std::span<const std::string_view> names) {
  const auto found = std::find(names.begin(), names.end(), text);
  if (found == names.end()) refuse_value(fmt::format("one of {}", fmt::join(names, ", ")), text);
  return static_cast<std::size_t>(found - names.begin());
}

std::vector<std::string> parse_list(std::string_view text) {
  std::vector<std::string> items;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    if (end == start) refuse_value("names with a comma between each two", text);
    items.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return items;
}

}  // namespace paceline
