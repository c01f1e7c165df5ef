#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "grammar/byte_reader.h"
#include "grammar/token_index.h"

namespace paceline::grammar {

/// A compiled constraint, and the masks found for its states so far. Any thread may use it.
class Grammar {
 public:
  Grammar(Dfa dfa, std::shared_ptr<const TokenIndex> tokens)
      : dfa_(std::move(dfa)), tokens_(std::move(tokens)) {}

  const Dfa& dfa() const { return dfa_; }
  const TokenIndex& tokens() const { return *tokens_; }

  /// Sets `mask` to the tokens whose bytes may come next.
  void find_tokens(ByteReader& reader, const Position& at, TokenMask& mask) const;

 private:
  /// What a state allows whatever is on the stack.
  struct StateMask {
    /// A trie node at which the state's rule ends. What may follow depends on its caller.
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
  mutable std::unordered_map<int, StateMask> masks_;
};

}  // namespace paceline::grammar
