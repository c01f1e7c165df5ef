#include "chat/special_tokens.h"

#include <algorithm>
#include <utility>

#include "support/unicode.h"

namespace paceline::chat {

SpecialTokens::SpecialTokens(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {
  const TokenizerInfo info = tokenizer_.info();
  for (const TokenId token : info.special_tokens) spellings_[token] = tokenizer_.token_bytes(token);
}

std::string SpecialTokens::fenced(TokenId token) const {
  const auto found = spellings_.find(token);
  if (found == spellings_.end()) return tokenizer_.token_bytes(token);
  return kSpecialBegins + found->second + kSpecialEnds;
}

std::string SpecialTokens::fenced(const std::string& marker) const {
  std::string out;
  std::size_t at = 0;
  for (const TokenId token : tokenizer_.encode(marker)) {
    const std::size_t found = contains(token) ? marker.find(spellings_.at(token), at) : marker.npos;
    if (found == marker.npos) continue;
    out += marker.substr(at, found - at) + fenced(token);
    at = found + spellings_.at(token).size();
  }
  return out + marker.substr(at);
}

CallFormat SpecialTokens::fenced(CallFormat format) const {
  for (Spellings* spellings :
       {&format.open, &format.before_name, &format.after_name, &format.after_arguments}) {
    for (std::string& marker : *spellings) marker = fenced(marker);
  }
  ArgumentSyntax& arguments = format.arguments;
  for (std::string* marker : {&format.lead, &format.close, &format.handover, &arguments.before_key,
                              &arguments.before_value, &arguments.after_value,
                              &arguments.open_quote, &arguments.close_quote}) {
    *marker = fenced(*marker);
  }
  return format;
}

ThinkingFormat SpecialTokens::fenced(ThinkingFormat format) const {
  format.open = fenced(format.open);
  format.close = fenced(format.close);
  for (std::string& marker : format.silent) marker = fenced(marker);
  return format;
}

// Counts bytes as the engine's detokenizer makes them.
void SpecialTokenRestorer::measure(TokenId token) {
  ends_in_special_ = specials_->contains(token);
  if (ends_in_special_) {
    const std::size_t pending = unfinished_.empty() ? 0 : kReplacementCharacter.size();
    return waiting_.push_back({bytes_made_ + pending, token});
  }
  const Tokenizer& tokenizer = specials_->tokenizer();
  std::string bytes = tokenizer.token_bytes(token);
  if (!bytes.empty() && std::exchange(may_drop_space_, false) &&
      std::ranges::count(tokenizer.decode({&token, 1}), ' ') < std::ranges::count(bytes, ' ')) {
    bytes.erase(0, 1);  // SentencePiece's own space.
  }
  unfinished_ += bytes;
  while (!unfinished_.empty()) {
    const auto [kind, size] = scan_utf8(unfinished_);
    if (kind == Utf8Prefix::Kind::unfinished) break;
    bytes_made_ += kind == Utf8Prefix::Kind::character ? size : kReplacementCharacter.size();
    unfinished_.erase(0, size);
  }
}

std::string SpecialTokenRestorer::restore(std::string_view text, std::span<const TokenId> tokens) {
  for (const TokenId token : tokens) measure(token);
  std::string out;
  std::size_t at = 0;
  const std::size_t held = ends_in_special_ ? 1 : 0;
  for (; waiting_.size() > held && waiting_.front().offset <= bytes_read_ + text.size();
       waiting_.pop_front()) {
    const std::size_t begin = at;
    while (bytes_read_ + at < waiting_.front().offset) at += scan_utf8(text.substr(at)).size;
    out += text.substr(begin, at - begin);
    out += specials_->fenced(waiting_.front().token);
  }
  bytes_read_ += text.size();
  return out += text.substr(at);
}

std::string SpecialTokenRestorer::last_token() const {
  const bool is_due = !waiting_.empty() && waiting_.front().offset <= bytes_read_;
  return is_due ? specials_->fenced(waiting_.front().token) : "";
}

}  // namespace paceline::chat
