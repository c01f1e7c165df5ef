#pragma once

#include <optional>
#include <span>
#include <vector>

#include "grammar/grammar.h"

namespace paceline::grammar {

/// One sequence's place in a grammar. It only goes forward, and a copy carries on by itself.
class Cursor {
 public:
  /// The grammar must outlive it and its copies.
  explicit Cursor(const Grammar& grammar);

  /// The tokens that may come next: EOS too, if `with_eos` and the output is valid as it is. Valid
  /// until the next call.
  std::span<const std::uint64_t> allowed(bool with_eos);
  /// Takes an allowed token other than EOS. Returns false, and is spoilt, for any other.
  bool advance(TokenId token);

  /// Whether the output is valid, and nothing could be added.
  bool closed() const { return is_closed(at_); }
  /// The text that must come next, as a model would probably split and space it.
  std::span<const TokenId> forced() const { return forced_; }

 private:
  bool is_closed(const Position& at) const { return reader_.state(at).edges.empty(); }
  bool space_is_optional(const Position& at) const;
  std::optional<Symbol> forced_symbol(const Position& at) const;
  void find_forced();

  const Grammar* grammar_;
  ByteReader reader_;
  Position at_;
  bool writes_spaces_ = true;  ///< What it did at the last comma or colon.
  TokenMask mask_;
  std::vector<TokenId> forced_;
};

}  // namespace paceline::grammar
