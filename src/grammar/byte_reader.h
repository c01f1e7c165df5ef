#pragma once

#include <cstdint>
#include <vector>

#include "grammar/automaton.h"

namespace paceline::grammar {

/// A point in the output, which may be inside a character. It is cheap to copy and to go back to.
struct Position {
  enum class Within : std::uint8_t {
    nothing,
    padding,    ///< Before the space that SentencePiece puts first, and that decoding takes off.
    abandoned,  ///< After the start of a character, provided that the next byte does not go on.
    utf8,
    escape,
    hex,  ///< The digits of \uXXXX, or of a surrogate pair.
    pair_backslash,
    pair_u,
  };

  int state = 0;
  int caller = -1;         ///< The top of the stack, among the reader's frames.
  int count = 0;           ///< The symbols of this string so far, or the commas of this container.
  std::uint32_t bits = 0;  ///< Of the unfinished character.
  Within within = Within::nothing;
  std::uint8_t size = 0;  ///< The character's bytes or digits, and how many are still to come.
  std::uint8_t left = 0;

  bool inside_character() const { return within >= Within::utf8; }
  bool operator==(const Position&) const = default;
};

/// Runs an automaton of characters on bytes. It decodes UTF-8, and escapes in quoted strings, and
/// takes a byte only if some character that the automaton would take begins that way.
class ByteReader {
 public:
  explicit ByteReader(const Dfa& dfa) : dfa_(&dfa) {}

  const Dfa::State& state(const Position& at) const { return dfa_->states[at.state]; }

  /// These return false, and spoil `at`, if the output may not go on so.
  bool read_byte(Position& at, std::uint8_t byte);
  bool read_token(Position& at, TokenId token);  ///< One that is not text.
  bool read_symbol(Position& at, Symbol symbol);
  /// Moves to the next of the positions that the same output may stand for. There is seldom one.
  bool take_other_way(Position& at) const;
  /// Returns from a rule that has ended, if `at` knows its caller.
  void leave_rule(Position& at) const;

  int frames() const { return static_cast<int>(frames_.size()); }
  /// Positions that lie on the frames dropped are then void.
  void keep_frames(int count) { frames_.resize(count); }

 private:
  struct Frame {
    int state;
    int caller;
    int count;
  };

  int count_after(const Position& at, Symbol symbol) const;
  bool begin_character(Position& at, std::uint8_t byte);
  bool continue_utf8(Position& at);
  bool read_escape(Position& at, std::uint8_t byte);
  bool continue_hex(Position& at);
  bool admits(const Position& at, Symbol low, Symbol high, bool escaped) const;

  const Dfa* dfa_;
  std::vector<Frame> frames_;
};

}  // namespace paceline::grammar
