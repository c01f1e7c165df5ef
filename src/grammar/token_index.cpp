#include "grammar/token_index.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "support/unicode.h"

namespace paceline::grammar {
namespace {

/// The trie is walked by recursion, so its depth is bounded.
constexpr std::size_t kLongestToken = 1024;

bool is_plain_text(std::string_view bytes) {
  const auto is_plain = [](unsigned char c) {
    return c >= ' ' && TokenIndex::kNotPlain.find(static_cast<char>(c)) == std::string_view::npos;
  };
  return std::ranges::all_of(bytes, is_plain) && !find_invalid_utf8(bytes);
}

}  // namespace

TokenTrie::TokenTrie(const Vocabulary& vocabulary, std::vector<TokenId> tokens)
    : nodes_(1), tokens_(std::move(tokens)) {
  std::vector<int> path = {0};
  const auto close_below = [&](std::size_t depth) {
    for (; path.size() > depth; path.pop_back())
      nodes_[path.back()].end = static_cast<int>(nodes_.size());
  };
  std::string_view previous;
  for (int index = 0; index < std::ssize(tokens_); ++index) {
    const std::string_view bytes = vocabulary.bytes(tokens_[index]);
    const std::size_t shared = std::ranges::mismatch(bytes, previous).in1 - bytes.begin();
    close_below(shared + 1);
    for (const char byte : bytes.substr(shared)) {
      path.push_back(static_cast<int>(nodes_.size()));
      nodes_.push_back({.byte = static_cast<std::uint8_t>(byte), .first_token = index});
    }
    previous = bytes;
  }
  close_below(0);
  nodes_.push_back({.first_token = static_cast<int>(tokens_.size())});
}

TokenId TokenTrie::longest_prefix(std::string_view text) const {
  TokenId longest = -1;
  int parent = 0;
  for (const unsigned char byte : text) {
    int child = parent + 1;
    while (child < nodes_[parent].end && nodes_[child].byte != byte) child = nodes_[child].end;
    if (child == nodes_[parent].end) break;
    // SentencePiece's fallback bytes come first, and models prefer the tokens that they double.
    if (!tokens(child).empty()) longest = tokens(child).back();
    parent = child;
  }
  return longest;
}

TokenIndex::TokenIndex(const Vocabulary& vocabulary, int size,
                       const std::vector<TokenId>& eos_tokens)
    : vocabulary(vocabulary),
      eos(eos_tokens),
      size(size),
      plain_up_to(kLongestPlain + 1, TokenMask(divide_up(size, 64))) {
  std::vector<std::pair<std::string_view, TokenId>> spelled;
  std::vector<TokenId> specials;
  for (TokenId token = 0; token < size; ++token) {
    const std::string_view bytes = vocabulary.bytes(token);
    if (!is_text(token)) {
      not_text.push_back(token);
      if (vocabulary.is_special(token) && !bytes.empty()) specials.push_back(token);
    } else if (bytes.size() <= kLongestToken) {
      spelled.emplace_back(bytes, token);
      longest = std::max(longest, static_cast<int>(bytes.size()));
    }
  }
  std::ranges::sort(spelled);
  std::ranges::stable_sort(specials, {}, [&](TokenId token) { return vocabulary.bytes(token); });
  special = TokenTrie(vocabulary, std::move(specials));

  std::vector<TokenId> sorted;
  std::vector<TokenId> others;
  for (const auto& [bytes, token] : spelled) {
    sorted.push_back(token);
    if (is_plain_text(bytes) && count_characters(bytes) <= kLongestPlain) {
      allow(plain_up_to[count_characters(bytes)], token);
    } else {
      others.push_back(token);
    }
  }
  for (int length = 1; length <= kLongestPlain; ++length) {
    TokenMask& mask = plain_up_to[length];
    std::ranges::transform(mask, plain_up_to[length - 1], mask.begin(), std::bit_or{});
  }
  all = TokenTrie(vocabulary, std::move(sorted));
  not_plain = TokenTrie(vocabulary, std::move(others));
}

bool TokenIndex::is_text(TokenId token) const {
  return !vocabulary.is_special(token) && !vocabulary.bytes(token).empty() &&
         std::ranges::count(eos, token) == 0;
}

}  // namespace paceline::grammar
