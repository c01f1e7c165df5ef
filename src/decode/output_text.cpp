#include "decode/output_text.h"

#include <algorithm>
#include <utility>

namespace paceline {

bool OutputText::push(TokenId token, bool may_stop) {
  const std::size_t old_size = text_.size();
  detokenizer_.push(token, text_);
  cut_ = may_stop && cut_at_stop(old_size);
  if (cut_) return true;
  while (settled_ < text_.size() && !may_begin_stop(std::string_view(text_).substr(settled_))) {
    ++settled_;
  }
  return false;
}

void OutputText::close() {
  if (!cut_) detokenizer_.flush(text_);
  settled_ = text_.size();
}

// Of the stop strings that end in the new text, the one that begins first wins, then the shortest.
bool OutputText::cut_at_stop(std::size_t old_size) {
  std::pair<std::size_t, std::size_t> first{std::string::npos, 0};
  for (const std::string& stop : params_->stop) {
    const std::size_t begin = text_.find(stop, old_size - std::min(old_size, stop.size() - 1));
    first = std::min(first, {begin, stop.size()});
  }
  const auto [begin, size] = first;
  if (begin == std::string::npos) return false;
  text_.resize(params_->include_stop_str_in_output ? begin + size : begin);
  return true;
}

bool OutputText::may_begin_stop(std::string_view tail) const {
  if (params_->include_stop_str_in_output) return false;
  return std::ranges::any_of(params_->stop, [&](const std::string& stop) {
    return stop.size() > tail.size() && stop.starts_with(tail);
  });
}

}  // namespace paceline
