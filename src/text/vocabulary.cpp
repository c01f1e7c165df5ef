#include "text/vocabulary.h"

#include <algorithm>

#include "text/detokenizer.h"

namespace paceline {

TokenId Vocabulary::add(std::string_view bytes, TokenKind kind, std::string_view name) {
  if (kind == TokenKind::special) special_tokens_.push_back(size());
  bytes_ += bytes;
  offsets_.push_back(static_cast<std::uint32_t>(bytes_.size()));
  if (name != bytes) names_ += name;
  name_offsets_.push_back(static_cast<std::uint32_t>(names_.size()));
  kinds_.push_back(kind);
  return size() - 1;
}

std::string_view Vocabulary::bytes(TokenId token) const {
  if (!contains(token)) return {};
  return std::string_view(bytes_).substr(offsets_[token], offsets_[token + 1] - offsets_[token]);
}

std::string_view Vocabulary::name(TokenId token) const {
  if (!contains(token)) return {};
  const std::size_t size = name_offsets_[token + 1] - name_offsets_[token];
  return size > 0 ? std::string_view(names_).substr(name_offsets_[token], size) : bytes(token);
}

std::string Vocabulary::decode(std::span<const TokenId> tokens) const {
  Detokenizer detokenizer(*this);
  std::string text;
  for (const TokenId token : tokens) detokenizer.push_bytes(bytes(token), text);
  detokenizer.flush(text);
  return text;
}

std::optional<TokenId> first_difference(const Vocabulary& a, const Vocabulary& b) {
  for (TokenId token = 0; token < std::min(a.size(), b.size()); ++token) {
    if (a.bytes(token) != b.bytes(token)) return token;
  }
  return std::nullopt;
}

}  // namespace paceline
