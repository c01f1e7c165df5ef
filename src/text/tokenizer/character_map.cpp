#include "text/tokenizer/character_map.h"

#include <cstring>

#include "support/error.h"
#include "support/unicode.h"

namespace paceline {
namespace {

/// A longer grapheme is looked up character by character.
constexpr std::size_t kLongestWholeGrapheme = 5;

// The fields of a unit, in the format of darts-clone.
constexpr std::uint32_t kLeafBit = 1U << 31;
std::uint32_t label_of_unit(std::uint32_t unit) { return unit & (kLeafBit | 0xFF); }
std::uint32_t offset_of_unit(std::uint32_t unit) { return unit >> 10 << ((unit & 1U << 9) >> 6); }
bool ends_a_key(std::uint32_t unit) { return (unit >> 8 & 1) != 0; }

}  // namespace

CharacterMap::CharacterMap(std::string_view blob) {
  std::uint32_t bytes = 0;
  if (blob.size() >= sizeof bytes) std::memcpy(&bytes, blob.data(), sizeof bytes);
  if (bytes == 0 || bytes % sizeof bytes != 0 || bytes > blob.size() - sizeof bytes ||
      find_invalid_utf8(blob.substr(sizeof bytes + bytes))) {
    fail(ErrorKind::bad_model, "the table of the Precompiled normalizer is damaged");
  }
  units_.resize(bytes / sizeof bytes);
  std::memcpy(units_.data(), blob.data() + sizeof bytes, bytes);
  replacements_ = blob.substr(sizeof bytes + bytes);
}

MarkedText CharacterMap::apply(const MarkedText& text) const {
  const std::string_view source = text.str();
  MarkedText out;
  std::size_t done = 0;
  const auto replace = [&](std::size_t begin, std::size_t end) {
    const auto found = replacement(source.substr(begin, end - begin));
    if (!found) return false;
    out.append(text, done, begin);
    out.append(*found, text.touches_user(begin, end));
    done = end;
    return true;
  };
  for (std::size_t begin = 0, end = 0; begin < source.size(); begin = end) {
    end = grapheme_end(source, begin);
    if (end - begin <= kLongestWholeGrapheme && replace(begin, end)) continue;
    for (std::size_t at = begin; at < end; at += character_at(source, at).size) {
      replace(at, at + character_at(source, at).size);
    }
  }
  out.append(text, done, source.size());
  return out;
}

// A place that lies outside either table counts as no match.
std::optional<std::string_view> CharacterMap::replacement(std::string_view key) const {
  std::uint32_t node = offset_of_unit(units_[0]);
  for (const unsigned char byte : key) {
    node ^= byte;
    if (byte == 0 || node >= units_.size() || label_of_unit(units_[node]) != byte) break;
    const std::uint32_t unit = units_[node];
    node ^= offset_of_unit(unit);
    if (!ends_a_key(unit) || node >= units_.size()) continue;
    const std::size_t start = units_[node] & ~kLeafBit;
    if (start >= replacements_.size()) break;
    const std::string_view found = replacements_.c_str() + start;
    return find_invalid_utf8(found) ? std::nullopt : std::optional(found);
  }
  return std::nullopt;
}

}  // namespace paceline
