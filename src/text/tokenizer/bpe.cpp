#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "support/unicode.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/probing.h"

namespace paceline {

Bpe::Bpe(BpeSpec spec, std::span<const TokenId> special)
    : spellings_(std::move(spec.spellings)),
      is_special_(spellings_.size()),
      fuse_unknown_(spec.fuse_unknown),
      ignore_merges_(spec.ignore_merges) {
  for (std::size_t id = 0; id < spellings_.size(); ++id) {
    for (const unsigned char byte : spellings_[id]) {
      longest_with_[byte] = std::max<std::uint32_t>(longest_with_[byte], spellings_[id].size());
    }
  }
  for (const std::size_t id : special) {
    if (id < is_special_.size()) is_special_[id] = true;
  }
  for (char32_t code = 0; code < by_character_.size(); ++code) {
    std::string spelling;
    append_utf8(code, spelling);
    by_character_[code] = find(spelling);
  }
  for (std::size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
    byte_tokens_[byte] = spec.byte_fallback ? find(to_byte_token(byte)) : kNoToken;
  }
  unknown_ = find(spec.unknown_token);
  if (spec.ranks.empty()) {
    index_merges(spec.merges);
  } else {
    index_ranks(spec.ranks);
  }
}

std::size_t Bpe::merge_slot(TokenId left, TokenId right) const {
  const auto key = static_cast<std::uint64_t>(left) << 24 ^ static_cast<std::uint64_t>(right);
  return probe(key, merges_.size(), [&](std::size_t slot) {
    const Merge& merge = merges_[slot];
    return merge.merged == kNoToken || (merge.left == left && merge.right == right);
  });
}

void Bpe::index_merges(const StringList& merges) {
  merges_.resize(slots_for(merges.size() / 2));
  std::string joined;
  for (std::size_t rank = 0; rank < merges.size() / 2; ++rank) {
    const auto require = [&](std::string_view spelling) {
      const TokenId token = find(spelling);
      if (token == kNoToken) {
        fail(ErrorKind::bad_model, "merge {} needs the token {}, which is not in the vocabulary",
             rank, quote_for_error(spelling));
      }
      return token;
    };
    const std::string_view left = merges[2 * rank];
    const std::string_view right = merges[2 * rank + 1];
    const Merge merge{require(left), require(right), static_cast<std::uint32_t>(rank),
                      require(joined.assign(left).append(right))};
    merges_[merge_slot(merge.left, merge.right)] = merge;
  }
}

void Bpe::index_ranks(std::span<const std::uint32_t> ranks) {
  constexpr std::size_t kMaxSpellingBytes = 1024;  // The work is quadratic in a token's length.
  std::vector<Merge> found;
  for (TokenId merged = 0; merged < std::ssize(ranks); ++merged) {
    if (ranks[merged] == BpeSpec::kNeverMerged) continue;
    const std::string_view spelling = spellings_[merged];
    if (spelling.size() > kMaxSpellingBytes) {
      fail(ErrorKind::bad_model, "token {} has {} bytes, and the limit is {}", merged,
           spelling.size(), kMaxSpellingBytes);
    }
    for (std::size_t cut = 1; cut < spelling.size(); ++cut) {
      const TokenId left = find(spelling.substr(0, cut));
      const TokenId right = left == kNoToken ? kNoToken : find(spelling.substr(cut));
      if (right != kNoToken) found.push_back({left, right, ranks[merged], merged});
    }
  }
  merges_.resize(slots_for(found.size()));
  for (const Merge& merge : found) merges_[merge_slot(merge.left, merge.right)] = merge;
}

void Bpe::encode(std::string_view word, bool from_user, Workspace& workspace,
                 std::vector<TokenId>& tokens) const {
  if (ignore_merges_) {
    const TokenId whole = find(word);
    if (whole != kNoToken && !(from_user && is_special_[whole])) return tokens.push_back(whole);
  }
  split_into_symbols(word, workspace);
  merge_symbols(workspace, false);
  const auto is_special = [&](const Workspace::Symbol& symbol) {
    return symbol.token != kNoToken && is_special_[symbol.token];
  };
  if (from_user && std::any_of(workspace.symbols_.begin(), workspace.symbols_.end(), is_special)) {
    split_into_symbols(word, workspace);
    merge_symbols(workspace, true);
  }
  for (const Workspace::Symbol& symbol : workspace.symbols_) {
    if (symbol.token != kNoToken) tokens.push_back(symbol.token);
  }
}

// A byte is at least one part in so many of its token as the longest spelling with that byte has
// bytes. A character without a token of its own may be dropped, so it counts only if it falls back.
std::size_t Bpe::least_tokens(std::string_view word) const {
  std::array<std::size_t, 256> counts{};
  std::size_t fallen_back = 0;
  const auto has_byte_token = [&](unsigned char byte) { return byte_tokens_[byte] != kNoToken; };
  for (std::size_t at = 0; at < word.size();) {
    const auto [code, size] = character_at(word, at);
    const std::string_view bytes = word.substr(at, size);
    at += size;
    if (character_token(code, bytes) != kNoToken) {
      for (const unsigned char byte : bytes) ++counts[byte];
    } else if (std::ranges::all_of(bytes, has_byte_token)) {
      fallen_back += size;
    }
  }
  // Every token that a byte's token is merged into has the '<' of its spelling.
  counts['<'] += fallen_back;
  std::size_t least = 0;
  for (std::size_t byte = 0; byte < counts.size(); ++byte) {
    if (counts[byte] > 0) least += counts[byte] / longest_with_[byte];
  }
  return least;
}

TokenId Bpe::character_token(char32_t code, std::string_view bytes) const {
  return code < by_character_.size() ? by_character_[code] : find(bytes);
}

void Bpe::split_into_symbols(std::string_view word, Workspace& workspace) const {
  auto& symbols = workspace.symbols_;
  symbols.clear();
  const auto add = [&](TokenId token) {
    const auto position = static_cast<std::int32_t>(symbols.size());
    symbols.push_back({token, position - 1, position + 1});
  };
  const auto byte_token = [&](char byte) { return byte_tokens_[static_cast<unsigned char>(byte)]; };
  const auto has_byte_token = [&](char byte) { return byte_token(byte) != kNoToken; };
  bool after_unknown = false;
  for (std::size_t at = 0; at < word.size();) {
    const auto [code, size] = character_at(word, at);
    const std::string_view bytes = word.substr(at, size);
    at += size;
    const TokenId token = character_token(code, bytes);
    const bool fuses = std::exchange(after_unknown, false) && fuse_unknown_;
    if (token != kNoToken) {
      add(token);
    } else if (std::all_of(bytes.begin(), bytes.end(), has_byte_token)) {
      for (const char byte : bytes) add(byte_token(byte));
    } else if (unknown_ != kNoToken) {
      if (!fuses) add(unknown_);
      after_unknown = true;
    }
  }
}

void Bpe::merge_symbols(Workspace& workspace, bool bars_special) const {
  auto& symbols = workspace.symbols_;
  auto& heap = workspace.heap_;
  const auto count = static_cast<std::int32_t>(symbols.size());
  const auto merge_at = [&](std::int32_t left) {
    if (left < 0 || symbols[left].token == kNoToken || symbols[left].next == count) return Merge{};
    return merges_[merge_slot(symbols[left].token, symbols[symbols[left].next].token)];
  };
  const auto consider = [&](std::int32_t left) {
    const Merge merge = merge_at(left);
    if (merge.merged == kNoToken || (bars_special && is_special_[merge.merged])) return;
    heap.push_back({std::uint64_t{merge.rank} << 32 | static_cast<unsigned>(left), merge.merged});
    std::push_heap(heap.begin(), heap.end());
  };
  for (std::int32_t left = 0; left + 1 < count; ++left) consider(left);
  while (!heap.empty()) {
    std::pop_heap(heap.begin(), heap.end());
    const auto [order, merged] = heap.back();
    heap.pop_back();
    const auto left = static_cast<std::int32_t>(order & 0xFFFFFFFF);
    if (merge_at(left).merged != merged) continue;  // One of the two was merged meanwhile.
    Workspace::Symbol& right = symbols[symbols[left].next];
    symbols[left].token = merged;
    symbols[left].next = right.next;
    if (right.next < count) symbols[right.next].previous = left;
    right.token = kNoToken;
    consider(symbols[left].previous);
    consider(left);
  }
}

}  // namespace paceline
