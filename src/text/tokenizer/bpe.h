#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/spellings.h"

namespace paceline {

struct BpeSpec {
  static constexpr std::uint32_t kNeverMerged = UINT32_MAX;

  StringList spellings;        ///< By token id, and empty for an id that is not used.
  StringList merges;           ///< Left and right in turn, the most urgent pair first.
  std::string unknown_token;   ///< Without one, characters that have no token are dropped.
  bool fuse_unknown = false;   ///< One unknown token for a run of such characters.
  bool byte_fallback = false;  ///< Such a character becomes tokens like <0xE2>.
  bool ignore_merges = false;  ///< A word that is a token is taken whole.
  /// By token id, in place of `merges`: any two tokens that spell it merge with this urgency.
  std::vector<std::uint32_t> ranks;
};

/// Byte-pair encoding: a word starts as characters, and the most urgent pair of neighbours is
/// merged until none is left. A heap makes that O(n log n) in the word's length.
class Bpe {
 public:
  /// Reused from word to word by one thread.
  class Workspace {
    friend class Bpe;
    struct Symbol {
      TokenId token;  ///< kNoToken once merged into the one before.
      std::int32_t previous;
      std::int32_t next;
    };
    struct Candidate {
      std::uint64_t order;  ///< The merge's rank, then the left symbol's position.
      TokenId merged;
      bool operator<(const Candidate& other) const { return order > other.order; }
    };
    std::vector<Symbol> symbols_;
    std::vector<Candidate> heap_;
  };

  /// Throws Error if the spec contradicts itself.
  Bpe(BpeSpec spec, std::span<const TokenId> special);

  /// kNoToken if there is none.
  TokenId find(std::string_view spelling) const { return spellings_.find(spelling); }
  /// A word `from_user` is never merged into a special token, which some vocabularies would allow.
  void encode(std::string_view word, bool from_user, Workspace& workspace,
              std::vector<TokenId>& tokens) const;
  /// A word has at least this many tokens. It is found from sizes alone, without any merging.
  std::size_t least_tokens(std::string_view word) const;

 private:
  struct Merge {
    TokenId left = kNoToken;
    TokenId right = kNoToken;
    std::uint32_t rank = 0;
    TokenId merged = kNoToken;
  };

  std::size_t merge_slot(TokenId left, TokenId right) const;
  void index_merges(const StringList& merges);
  void index_ranks(std::span<const std::uint32_t> ranks);
  TokenId character_token(char32_t code, std::string_view bytes) const;
  void split_into_symbols(std::string_view word, Workspace& workspace) const;
  void merge_symbols(Workspace& workspace, bool bars_special) const;

  Spellings spellings_;
  std::vector<bool> is_special_;
  std::vector<Merge> merges_;
  std::array<TokenId, 512> by_character_{};  ///< Covers the byte alphabet.
  std::array<TokenId, 256> byte_tokens_{};
  /// For each byte, the size of the longest spelling that has it.
  std::array<std::uint32_t, 256> longest_with_{};
  TokenId unknown_ = kNoToken;
  bool fuse_unknown_;
  bool ignore_merges_;
};

}  // namespace paceline
