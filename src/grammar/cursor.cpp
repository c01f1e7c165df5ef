#include "grammar/cursor.h"

#include <string>

#include "support/unicode.h"

namespace paceline::grammar {
namespace {

constexpr std::size_t kMaxForcedBytes = 96;

}  // namespace

Cursor::Cursor(const Grammar& grammar) : grammar_(&grammar), reader_(grammar.dfa()) {
  if (grammar.tokens().vocabulary.pads_with_space()) at_.within = Position::Within::padding;
  find_forced();
}

std::span<const std::uint64_t> Cursor::allowed(bool with_eos) {
  grammar_->find_tokens(reader_, at_, mask_);
  if (at_.inside_character()) return mask_;
  const Dfa::State& state = reader_.state(at_);
  for (auto edge = state.edge_from(kFirstToken); edge != state.edges.end(); ++edge) {
    allow(mask_, static_cast<TokenId>(edge->low - kFirstToken));
  }
  if (with_eos && state.accepting) {
    for (const TokenId token : grammar_->tokens().eos) allow(mask_, token);
  }
  return mask_;
}

bool Cursor::advance(TokenId token) {
  const Vocabulary& vocabulary = grammar_->tokens().vocabulary;
  if (vocabulary.is_special(token)) {
    if (!reader_.read_symbol(at_, kFirstToken + token)) return false;
  } else {
    for (const char byte : vocabulary.bytes(token)) {
      if (space_is_optional(at_)) writes_spaces_ = byte == ' ';
      if (!reader_.read_byte(at_, byte)) return false;
      reader_.rewind(at_);
    }
  }
  find_forced();
  return true;
}

bool Cursor::space_is_optional(const Position& at) const {
  const Dfa::State& state = reader_.state(at);
  return state.place == Place::container && state.edge_for(' ') != nullptr;
}

std::optional<Symbol> Cursor::forced_symbol(const Position& at) const {
  const Dfa::State& state = reader_.state(at);
  std::span<const Dfa::Edge> edges = state.edges;
  if (space_is_optional(at)) edges = writes_spaces_ ? edges.first(1) : edges.subspan(1);
  if (state.accepting || edges.size() != 1 || edges[0].low != edges[0].high) return std::nullopt;
  const Symbol symbol = edges[0].low;
  const bool needs_escape = symbol < ' ' || symbol == '"' || symbol == '\\';
  if (state.place == Place::string && needs_escape) return std::nullopt;
  return symbol;
}

void Cursor::find_forced() {
  forced_.clear();
  if (at_.inside_character()) return;
  Position at = at_;
  std::string text;
  while (const std::optional<Symbol> symbol = forced_symbol(at)) {
    if (text.size() >= kMaxForcedBytes || (*symbol >= kFirstToken && !text.empty())) break;
    if (*symbol >= kFirstToken) {
      forced_.push_back(static_cast<TokenId>(*symbol - kFirstToken));
    } else {
      append_utf8(*symbol == kClosingQuote ? '"' : *symbol, text);
    }
    reader_.read_symbol(at, *symbol);
  }
  reader_.rewind(at_);

  const TokenIndex& tokens = grammar_->tokens();
  for (std::string_view rest = text; !rest.empty();) {
    const TokenId token = tokens.all.longest_prefix(rest);
    if (token < 0) return;
    forced_.push_back(token);
    rest.remove_prefix(tokens.vocabulary.bytes(token).size());
  }
  // Nothing is drawn after the last token, so a guess of it would earn nothing.
  if (is_closed(at) && !forced_.empty()) forced_.pop_back();
}

}  // namespace paceline::grammar
