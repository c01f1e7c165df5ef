#include "text/tokenizer/added_tokens.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "support/unicode.h"

namespace paceline {
namespace {

bool stands_alone(std::string_view text, std::size_t begin, std::size_t end) {
  return (begin == 0 || !is_word_character(character_before(text, begin).code)) &&
         (end == text.size() || !is_word_character(character_at(text, end).code));
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.content.empty(); });
  std::stable_sort(tokens_.begin(), tokens_.end(),
                   [](const AddedToken& a, const AddedToken& b) { return a.content < b.content; });
  for (const AddedToken& token : tokens_) {
    first_bytes_.set(static_cast<unsigned char>(token.content[0]));
  }
}

const AddedToken* AddedTokenFinder::longest_at(const MarkedText& text, std::size_t offset) const {
  const std::string_view rest = std::string_view(text.str()).substr(offset);
  if (!first_bytes_[static_cast<unsigned char>(rest[0])]) return nullptr;
  const AddedToken* longest = nullptr;
  auto first = tokens_.begin();
  auto last = tokens_.end();
  for (std::size_t depth = 0; depth < rest.size() && first != last; ++depth) {
    const int byte = static_cast<unsigned char>(rest[depth]);
    const auto byte_of = [&](const AddedToken& token) {
      return depth < token.content.size() ? static_cast<unsigned char>(token.content[depth]) : -1;
    };
    first = std::partition_point(first, last, [&](auto& token) { return byte_of(token) < byte; });
    last = std::partition_point(first, last, [&](auto& token) { return byte_of(token) == byte; });
    if (first == last || first->content.size() != depth + 1) continue;
    if (!first->special || !text.touches_user(offset, offset + depth + 1)) longest = &*first;
  }
  return longest;
}

void AddedTokenFinder::split(const MarkedText& text, FunctionRef<void(TokenId)> on_token,
                             FunctionRef<void(std::size_t, std::size_t)> on_text) const {
  const std::string_view source = text.str();
  std::size_t done = 0;
  for (std::size_t at = 0; at < source.size();) {
    const AddedToken* token = longest_at(text, at);
    if (token == nullptr) {
      ++at;
      continue;
    }
    std::size_t begin = at;
    at += token->content.size();
    if (token->single_word && !stands_alone(source, begin, at)) continue;
    if (token->lstrip && begin > done) {
      begin = done + skip_backward(source.substr(done), begin - done, is_white_space);
    }
    if (begin > done) on_text(done, begin);
    on_token(token->id);
    // As in the tokenizers library, the search goes on inside the swallowed white space.
    done = token->rstrip ? skip_forward(source, std::max(at, done), is_white_space) : at;
  }
  if (done < source.size()) on_text(done, source.size());
}

}  // namespace paceline
