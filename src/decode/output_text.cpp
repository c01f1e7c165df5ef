#include "decode/output_text.h"

#include <algorithm>
#include <tuple>

namespace paceline {

bool OutputText::push(TokenId token, bool may_stop) {
  const std::size_t old_size = text_.size();
  detokenizer_.push(token, text_);
  return cut_or_settle(old_size, may_stop);
}

bool OutputText::push_within_form(TokenId token, bool may_stop, bool was_complete,
                                  const grammar::Cursor& form) {
  const std::vector<bool>& complete_after_bytes = form.complete_after_bytes();
  const std::size_t old_size = text_.size();
  if (has_form_.empty()) has_form_.push_back(was_complete);
  if (complete_after_bytes.empty()) has_form_.back() = form.complete();  // A token with no text.
  // Byte by byte, since the text of bad or unfinished characters is not as long as their bytes.
  for (std::size_t i = 0; i < complete_after_bytes.size(); ++i) {
    const std::size_t size = text_.size();
    detokenizer_.push_bytes(vocabulary_->bytes(token).substr(i, 1), text_);
    if (text_.size() == size) continue;
    has_form_.resize(text_.size() + 1, has_form_.back());
    has_form_.back() = complete_after_bytes[i];
  }
  return cut_or_settle(old_size, may_stop);
}

bool OutputText::cut_or_settle(std::size_t old_size, bool may_stop) {
  stop_index_ = may_stop ? cut_at_stop(old_size) : std::nullopt;
  if (stop_index_) return true;
  while (settled_ < text_.size() && !may_begin_stop(std::string_view(text_).substr(settled_))) {
    ++settled_;
  }
  return false;
}

void OutputText::close() {
  if (!stop_index_) detokenizer_.flush(text_);
  settled_ = text_.size();
}

// Of the stop strings that end in the new text, the one that begins first wins, then the shortest.
std::optional<int> OutputText::cut_at_stop(std::size_t old_size) {
  std::tuple<std::size_t, std::size_t, int> first{std::string::npos, 0, 0};
  for (int index = 0; index < std::ssize(params_->stop); ++index) {
    const std::string& stop = params_->stop[index];
    const std::size_t kept = params_->include_stop_str_in_output ? stop.size() : 0;
    std::size_t begin = text_.find(stop, old_size - std::min(old_size, stop.size() - 1));
    while (begin != std::string::npos && !has_form_.empty() && !has_form_[begin + kept]) {
      begin = text_.find(stop, begin + 1);
    }
    first = std::min(first, {begin, stop.size(), index});
  }
  const auto [begin, size, index] = first;
  if (begin == std::string::npos) return std::nullopt;
  text_.resize(params_->include_stop_str_in_output ? begin + size : begin);
  return index;
}

bool OutputText::may_begin_stop(std::string_view tail) const {
  if (params_->include_stop_str_in_output) return false;
  return std::ranges::any_of(params_->stop, [&](const std::string& stop) {
    return stop.size() > tail.size() && stop.starts_with(tail);
  });
}

}  // namespace paceline
