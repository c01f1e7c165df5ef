#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "grammar/byte_reader.h"
#include "grammar/token_index.h"

namespace paceline::grammar {

/// A compiled constraint, and the masks found for its states so far. Any thread may use it. A mask
/// is a pure function of its key, so what is remembered changes only the speed.
class Grammar {
 public:
  Grammar(Dfa dfa, std::shared_ptr<const TokenIndex> tokens)
      : dfa_(std::move(dfa)), tokens_(std::move(tokens)) {}

  const Dfa& dfa() const { return dfa_; }
  const TokenIndex& tokens() const { return *tokens_; }

  /// Adds to `mask` the tokens that may be read from `at`.
  void find_tokens(ByteReader& reader, const Position& at, TokenMask& mask) const;

 private:
  /// What a position allows whatever is on the stack.
  struct StateMask {
    /// Where a token ends the position's rule and goes on. The rest depends on the caller.
    struct Exit {
      int node;
      int state;
    };
    TokenMask allowed;
    const TokenTrie* trie = nullptr;
    std::vector<Exit> exits;
  };

  StateMask explore(Position at) const;

  const Dfa dfa_;
  const std::shared_ptr<const TokenIndex> tokens_;
  mutable std::mutex mutex_;
  /// By state, count and what it is within.
  mutable std::map<std::tuple<int, int, Position::Within>, StateMask> masks_;
};

}  // namespace paceline::grammar
