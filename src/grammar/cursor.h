#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "grammar/grammar.h"

namespace paceline::grammar {

/// One sequence's place in a grammar. It only goes forward, and a copy carries on by itself.
class Cursor {
 public:
  /// The grammar must outlive it and its copies. Where a text starts, decoding takes off the space
  /// that SentencePiece puts first.
  explicit Cursor(const Grammar& grammar, bool starts_text = true);

  /// Moves past the part of the answer that the prompt already holds. Throws an Error that says
  /// where it leaves the grammar.
  void skip_prefill(std::string_view text);

  /// The tokens that may come next: EOS too, if `with_eos` and the output is complete. Valid until
  /// the next call.
  std::span<const std::uint64_t> allowed(bool with_eos);
  /// Takes an allowed token, other than an EOS that is allowed only because the output is complete.
  /// Returns false, and stays where it is, for any other.
  bool advance(TokenId token);

  /// Whether the output is valid as it is.
  bool complete() const;
  /// The same after each byte of the last token, if that was text.
  const std::vector<bool>& complete_after_bytes() const { return complete_after_bytes_; }
  /// Whether the output is valid, and nothing could be added.
  bool closed() const;
  /// The text that must come next, as a model would probably split and space it.
  std::span<const TokenId> forced() const { return forced_; }

 private:
  template <class Read>
  bool move_every_way(const Read& read);
  bool read_text(std::string_view bytes);
  void tidy();
  bool space_is_optional(const Position& at) const;
  std::optional<Symbol> forced_symbol(const Position& at) const;
  void find_forced();

  const Grammar* grammar_;
  ByteReader reader_;
  /// All that the output so far may stand for. Mostly there is one.
  std::vector<Position> ways_;
  std::vector<Position> next_ways_;
  bool writes_spaces_ = true;  ///< What it did at the last comma or colon.
  TokenMask mask_;
  std::vector<bool> complete_after_bytes_;
  std::vector<TokenId> forced_;
};

}  // namespace paceline::grammar
