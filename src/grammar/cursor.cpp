#include "grammar/cursor.h"

#include <algorithm>
#include <string>

#include "support/error.h"
#include "support/unicode.h"

namespace paceline::grammar {
namespace {

constexpr std::size_t kMaxForcedBytes = 96;
/// Each way leads to a valid end, so dropping some leaves no dead end and lets nothing bad through.
constexpr std::size_t kMaxWays = 16;

void add_with_other_ways(const ByteReader& reader, Position at, std::vector<Position>& ways) {
  do {
    if (std::ranges::count(ways, at) == 0) ways.push_back(at);
  } while (reader.take_other_way(at));
}

/// The white space at `offset`, if it stands next to JSON's punctuation and so means nothing.
std::size_t layout_at(std::string_view text, std::size_t offset) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t end = std::min(text.find_first_not_of(kSpace, offset), text.size());
  const std::size_t before = text.find_last_not_of(kSpace, offset);
  const auto is_punctuation = [&](std::size_t at) {
    return at < text.size() && std::string_view("{}[],:\"").find(text[at]) != text.npos;
  };
  return is_punctuation(before) || is_punctuation(end) ? end - offset : 0;
}

}  // namespace

Cursor::Cursor(const Grammar& grammar, bool starts_text)
    : grammar_(&grammar), reader_(grammar.dfa()) {
  const bool padded = starts_text && grammar.tokens().vocabulary.pads_with_space();
  add_with_other_ways(
      reader_, {.within = padded ? Position::Within::padding : Position::Within::nothing}, ways_);
  find_forced();
}

void Cursor::skip_prefill(std::string_view text) {
  const TokenIndex& tokens = grammar_->tokens();
  for (std::size_t offset = 0; offset < text.size(); tidy()) {
    const TokenId special = tokens.special.longest_prefix(text.substr(offset));
    if (special >= 0 && advance(special)) {
      offset += tokens.vocabulary.bytes(special).size();
    } else if (read_text(text.substr(offset, 1))) {
      ++offset;
    } else if (reader_.state(ways_[0]).place == Place::container && layout_at(text, offset) > 0) {
      offset += layout_at(text, offset);
    } else {
      fail(ErrorKind::invalid_argument,
           "continue_final_message needs a final message that the constraint allows as the start "
           "of an answer, but at byte {} it has {}",
           offset, quote_for_error(text.substr(offset)));
    }
  }
  find_forced();
}

std::span<const std::uint64_t> Cursor::allowed(bool with_eos) {
  const TokenIndex& tokens = grammar_->tokens();
  mask_.assign(tokens.plain_up_to[0].size(), 0);
  for (const Position& at : ways_) grammar_->find_tokens(reader_, at, mask_);
  if (with_eos && complete()) {
    for (const TokenId token : tokens.eos) allow(mask_, token);
  }
  return mask_;
}

bool Cursor::advance(TokenId token) {
  const TokenIndex& tokens = grammar_->tokens();
  complete_after_bytes_.clear();
  const bool taken =
      tokens.is_text(token)
          ? read_text(tokens.vocabulary.bytes(token))
          : move_every_way([&](Position& at) { return reader_.read_token(at, token); });
  if (!taken) return false;
  tidy();
  find_forced();
  return true;
}

bool Cursor::complete() const {
  return std::ranges::any_of(ways_, [&](const Position& at) {
    return reader_.state(at).accepting && !at.inside_character();
  });
}

bool Cursor::closed() const {
  return std::ranges::all_of(ways_,
                             [&](const Position& at) { return reader_.state(at).edges.empty(); });
}

/// Changes nothing unless some way goes on.
template <class Read>
bool Cursor::move_every_way(const Read& read) {
  next_ways_.clear();
  for (Position at : ways_) {
    if (read(at)) add_with_other_ways(reader_, at, next_ways_);
  }
  if (next_ways_.empty()) return false;
  ways_.swap(next_ways_);
  return true;
}

bool Cursor::read_text(std::string_view bytes) {
  const std::vector<Position> before = ways_;
  for (const char byte : bytes) {
    if (space_is_optional(ways_[0])) writes_spaces_ = byte == ' ';
    if (!move_every_way([&](Position& at) { return reader_.read_byte(at, byte); })) {
      ways_ = before;
      return false;
    }
    complete_after_bytes_.push_back(complete());
  }
  return true;
}

/// Only between tokens, since a mask counts on every way within one.
void Cursor::tidy() {
  if (ways_.size() > kMaxWays) ways_.resize(kMaxWays);
  reader_.keep_frames(std::ranges::max(ways_, {}, &Position::caller).caller + 1);
}

bool Cursor::space_is_optional(const Position& at) const {
  const Dfa::State& state = reader_.state(at);
  return state.place == Place::container && state.edges.size() > 1 && state.edges[0].low == ' ';
}

std::optional<Symbol> Cursor::forced_symbol(const Position& at) const {
  const Dfa::State& state = reader_.state(at);
  if (state.accepting || state.other_way >= 0) return std::nullopt;
  std::span<const Dfa::Edge> edges = state.edges;
  if (space_is_optional(at)) edges = writes_spaces_ ? edges.first(1) : edges.subspan(1);
  if (edges.size() != 1 || edges[0].low != edges[0].high) return std::nullopt;
  const Symbol symbol = edges[0].low;
  const bool needs_escape = symbol < ' ' || symbol == '"' || symbol == '\'' || symbol == '\\';
  return quote_of(state.place) != 0 && needs_escape ? std::nullopt : std::optional(symbol);
}

void Cursor::find_forced() {
  forced_.clear();
  Position at = ways_[0];
  if (ways_.size() > 1 || at.inside_character()) return;
  const int frames = reader_.frames();
  std::string text;
  while (const std::optional<Symbol> symbol = forced_symbol(at)) {
    if (text.size() + forced_.size() >= kMaxForcedBytes) break;
    if (*symbol >= kFirstToken && !text.empty()) break;
    const Symbol quote = quote_of(reader_.state(at).place);
    Position next = at;
    if (!reader_.read_symbol(next, *symbol)) break;
    at = next;
    if (*symbol >= kFirstToken) {
      forced_.push_back(static_cast<TokenId>(*symbol - kFirstToken));
    } else {
      append_utf8(*symbol == kClosingQuote ? quote : *symbol, text);
    }
  }
  reader_.keep_frames(frames);

  const TokenIndex& tokens = grammar_->tokens();
  for (std::string_view rest = text; !rest.empty();) {
    const TokenId token = tokens.all.longest_prefix(rest);
    if (token < 0) return;
    forced_.push_back(token);
    rest.remove_prefix(tokens.vocabulary.bytes(token).size());
  }
  // Nothing is drawn after the last token, so a guess of it would earn nothing.
  if (reader_.state(at).edges.empty() && !forced_.empty()) forced_.pop_back();
}

}  // namespace paceline::grammar
