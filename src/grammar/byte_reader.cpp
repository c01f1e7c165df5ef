#include "grammar/byte_reader.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace paceline::grammar {
namespace {

using Within = Position::Within;

constexpr Symbol kFirstHighSurrogate = 0xD800;
constexpr Symbol kFirstLowSurrogate = 0xDC00;
constexpr Symbol kLastSurrogate = 0xDFFF;

constexpr Symbol join_surrogates(Symbol high, Symbol low) {
  return 0x10000 + ((high - kFirstHighSurrogate) << 10) + (low - kFirstLowSurrogate);
}

/// Where a single printable character is due, as in a key, a model may not disguise it.
bool may_be_escaped(const Dfa::Edge& edge) {
  return edge.low < edge.high || edge.low < ' ' || edge.low > '~' || edge.low == '"' ||
         edge.low == '\\' || edge.low == '/';
}

}  // namespace

bool ByteReader::read_byte(Position& at, std::uint8_t byte) {
  switch (at.within) {
    case Within::padding:
      at.within = Within::nothing;
      return byte == ' ' || begin_character(at, byte);
    case Within::nothing:
      return begin_character(at, byte);
    case Within::utf8:
      at.bits = at.bits << 6 | (byte & 0x3F);
      return (byte & 0xC0) == 0x80 && continue_utf8(at);
    case Within::escape:
      return read_escape(at, byte);
    case Within::hex: {
      const auto digit = static_cast<char>(byte);
      std::uint32_t value = 0;
      if (std::from_chars(&digit, &digit + 1, value, 16).ec != std::errc{}) return false;
      at.bits = at.bits << 4 | value;
      return continue_hex(at);
    }
    case Within::pair_backslash:
      at.within = Within::pair_u;
      return byte == '\\';
    case Within::pair_u:
      at = {at.state, at.caller, at.bits, Within::hex, 8, 4};
      return byte == 'u';
  }
  return false;
}

bool ByteReader::read_symbol(Position& at, Symbol symbol) {
  const Dfa::Edge* edge = state(at).edge_for(symbol);
  if (edge == nullptr) return false;
  if (edge->calls) {
    frames_.push_back({at.state, at.caller});
    at.caller = static_cast<int>(frames_.size()) - 1;
  }
  at.state = edge->target;
  if (symbol < kFirstToken) at.within = Within::nothing;
  leave_rule(at);
  return true;
}

void ByteReader::leave_rule(Position& at) const {
  if (!state(at).returns() || at.caller < 0) return;
  const Frame frame = frames_[at.caller];
  at = {.state = dfa_->resume(frame.state, at.state), .caller = frame.caller};
}

bool ByteReader::begin_character(Position& at, std::uint8_t byte) {
  if (byte >= 0x80) {
    const auto size = static_cast<std::uint8_t>(std::countl_one(byte));
    at = {at.state, at.caller, byte & (0x7FU >> size), Within::utf8, size, size};
    return size >= 2 && size <= 4 && continue_utf8(at);
  }
  if (state(at).place != Place::string) return read_symbol(at, byte);
  if (byte == '\\') {
    at.within = Within::escape;
    return admits(at, 0, kLastCharacter, true);
  }
  return byte >= ' ' && read_symbol(at, byte == '"' ? kClosingQuote : byte);
}

bool ByteReader::continue_utf8(Position& at) {
  constexpr Symbol kLeastOfSize[] = {0, 0, 0x80, 0x800, 0x10000};
  const int unknown = 6 * --at.left;
  if (unknown == 0) return read_symbol(at, at.bits);
  return admits(at, std::max<Symbol>(at.bits << unknown, kLeastOfSize[at.size]),
                std::min<Symbol>(((at.bits + 1) << unknown) - 1, kLastCharacter), false);
}

bool ByteReader::read_escape(Position& at, std::uint8_t byte) {
  if (byte == 'u') {
    at = {at.state, at.caller, 0, Within::hex, 4, 4};
    return true;
  }
  const auto index = std::string_view(R"("\/bfnrt)").find(static_cast<char>(byte));
  return index != std::string_view::npos && read_symbol(at, "\"\\/\b\f\n\r\t"[index]);
}

bool ByteReader::continue_hex(Position& at) {
  const int unknown = 4 * --at.left;
  const Symbol low = (at.bits << unknown) & 0xFFFF;
  const Symbol high = low + (1U << unknown) - 1;
  if (at.size == 8) {
    if (high < kFirstLowSurrogate || low > kLastSurrogate) return false;
    const Symbol first = at.bits >> (16 - unknown);
    const Symbol least = join_surrogates(first, std::max(low, kFirstLowSurrogate));
    if (unknown == 0) return read_symbol(at, least);
    return admits(at, least, join_surrogates(first, std::min(high, kLastSurrogate)), true);
  }
  if (admits(at, low, high, true)) return unknown > 0 || read_symbol(at, low);
  if (high < kFirstHighSurrogate || low >= kFirstLowSurrogate) return false;
  if (unknown == 0) at.within = Within::pair_backslash;
  return admits(at, join_surrogates(std::max(low, kFirstHighSurrogate), kFirstLowSurrogate),
                join_surrogates(std::min<Symbol>(high, kFirstLowSurrogate - 1), kLastSurrogate),
                true);
}

bool ByteReader::admits(const Position& at, Symbol low, Symbol high, bool escaped) const {
  if (low > high) return false;
  const Dfa::State& from = state(at);
  for (auto edge = from.edge_from(low); edge != from.edges.end() && edge->low <= high; ++edge) {
    if (!escaped || may_be_escaped(*edge)) return true;
  }
  return false;
}

}  // namespace paceline::grammar
