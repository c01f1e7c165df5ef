#include "text/detokenizer.h"

#include <algorithm>

#include "support/unicode.h"

namespace paceline {

Detokenizer::Detokenizer(const Vocabulary& vocabulary, std::span<const TokenId> prompt)
    : vocabulary_(&vocabulary),
      drops_space_(vocabulary.pads_with_space() &&
                   std::all_of(prompt.begin(), prompt.end(),
                               [&](TokenId token) { return vocabulary.is_special(token); })) {}

void Detokenizer::push(TokenId token, std::string& text) {
  if (!vocabulary_->is_special(token)) push_bytes(vocabulary_->bytes(token), text);
}

void Detokenizer::push_bytes(std::string_view bytes, std::string& text) {
  if (drops_space_ && !bytes.empty()) {
    if (bytes.front() == ' ') bytes.remove_prefix(1);
    drops_space_ = false;
  }
  unfinished_ += bytes;
  std::string_view rest = unfinished_;
  while (!rest.empty()) {
    const auto [kind, size] = scan_utf8(rest);
    if (kind == Utf8Prefix::Kind::unfinished) break;
    text += kind == Utf8Prefix::Kind::character ? rest.substr(0, size) : kReplacementCharacter;
    rest.remove_prefix(size);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
}

void Detokenizer::flush(std::string& text) {
  if (!unfinished_.empty()) text += kReplacementCharacter;
  unfinished_.clear();
}

}  // namespace paceline
