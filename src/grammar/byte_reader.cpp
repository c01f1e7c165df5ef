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

bool is_continuation(std::uint8_t byte) { return (byte & 0xC0) == 0x80; }

void expect(Position& at, Within within, std::uint32_t bits, std::uint8_t size, std::uint8_t left) {
  at = {at.state, at.caller, at.count, bits, within, size, left};
}

/// Whether a character of the range may be written as an escape. Where the choice is narrow, as in
/// a key, a model may not disguise a character that could stand for itself.
bool may_escape(const Dfa::State& state, Symbol low, Symbol high) {
  const auto has = [&](Symbol symbol) { return low <= symbol && symbol <= high; };
  return low < ' ' || has('\\') || has(quote_of(state.place)) ||
         state.edge_for(kLastCharacter) != nullptr;
}

}  // namespace

bool ByteReader::read_byte(Position& at, std::uint8_t byte) {
  switch (at.within) {
    case Within::nothing:
      return begin_character(at, byte);
    case Within::padding:
      at.within = Within::nothing;
      return byte == ' ' || begin_character(at, byte);
    case Within::abandoned:
      return !is_continuation(byte) && begin_character(at, byte);
    case Within::utf8:
      at.bits = at.bits << 6 | (byte & 0x3F);
      return is_continuation(byte) && continue_utf8(at);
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
      expect(at, Within::hex, at.bits, 8, 4);
      return byte == 'u';
  }
  return false;
}

bool ByteReader::read_token(Position& at, TokenId token) {
  const bool padding = at.within == Within::padding;
  if (at.inside_character() || !read_symbol(at, kFirstToken + token)) return false;
  if (padding) at.within = Within::padding;
  return true;
}

bool ByteReader::read_symbol(Position& at, Symbol symbol) {
  const Dfa::State& from = state(at);
  const Dfa::Edge* edge = from.edge_for(symbol);
  if (edge == nullptr) return false;
  if (edge->calls) {
    frames_.push_back({at.state, at.caller, at.count});
    at = {.state = edge->target, .caller = static_cast<int>(frames_.size()) - 1};
    return true;
  }
  at = {dfa_->enter(edge->target, count_after(at, symbol)), at.caller, count_after(at, symbol)};
  if (at.state < 0) return false;
  leave_rule(at);
  return true;
}

void ByteReader::leave_rule(Position& at) const {
  if (!state(at).returns() || at.caller < 0) return;
  const Frame frame = frames_[at.caller];
  at = {dfa_->resume(frame.state, at.state), frame.caller, frame.count};
}

bool ByteReader::take_other_way(Position& at) const {
  if (!at.inside_character()) {
    at.state = state(at).other_way;
    return at.state >= 0;
  }
  const Dfa::Edge* stray = at.within == Within::utf8 ? state(at).edge_for(kStrayBytes) : nullptr;
  if (stray == nullptr) return false;
  at = {.state = stray->target, .caller = at.caller, .within = Within::abandoned};
  return true;
}

int ByteReader::count_after(const Position& at, Symbol symbol) const {
  const Place place = state(at).place;
  const bool counts = place == Place::container ? symbol == ',' : place != Place::root;
  return at.count + (counts ? 1 : 0);
}

bool ByteReader::begin_character(Position& at, std::uint8_t byte) {
  if (byte >= 0x80) {
    const auto size = static_cast<std::uint8_t>(std::countl_one(byte));
    if (size < 2 || size > 4) return read_symbol(at, kStrayBytes);
    expect(at, Within::utf8, byte & (0x7FU >> size), size, size);
    return continue_utf8(at);
  }
  const Symbol quote = quote_of(state(at).place);
  if (quote == 0) return read_symbol(at, byte);
  if (byte == '\\') {
    at.within = Within::escape;
    return admits(at, 0, kLastCharacter, true);
  }
  const bool is_layout =
      state(at).place == Place::single_quoted_lines && (byte == '\n' || byte == '\t');
  return (byte >= ' ' || is_layout) && read_symbol(at, byte == quote ? kClosingQuote : byte);
}

bool ByteReader::continue_utf8(Position& at) {
  constexpr Symbol kLeastOfSize[] = {0, 0, 0x80, 0x800, 0x10000};
  const int unknown = 6 * --at.left;
  const Symbol low = std::max<Symbol>(at.bits << unknown, kLeastOfSize[at.size]);
  const Symbol high = std::min<Symbol>(((at.bits + 1) << unknown) - 1, kLastCharacter);
  if (low > high || (low >= kFirstHighSurrogate && high <= kLastSurrogate)) {
    return read_symbol(at, kStrayBytes);
  }
  return unknown == 0 ? read_symbol(at, low) : admits(at, low, high, false);
}

bool ByteReader::read_escape(Position& at, std::uint8_t byte) {
  if (byte == 'u') {
    expect(at, Within::hex, 0, 4, 4);
    return true;
  }
  const auto index = std::string_view(R"("\/bfnrt)").find(static_cast<char>(byte));
  if (index == std::string_view::npos && byte != quote_of(state(at).place)) return false;
  const Symbol symbol = index == std::string_view::npos ? byte : "\"\\/\b\f\n\r\t"[index];
  return may_escape(state(at), symbol, symbol) && read_symbol(at, symbol);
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
    const Symbol first = std::max(low, edge->low);
    if (escaped && !may_escape(from, first, std::min(high, edge->high))) continue;
    if (edge->calls || dfa_->enter(edge->target, count_after(at, first)) >= 0) return true;
  }
  return false;
}

}  // namespace paceline::grammar
