#include "text/marked_text.h"

#include <algorithm>

#include "support/unicode.h"

namespace paceline {

MarkedText::MarkedText(std::string text, bool from_user) : text_(std::move(text)) {
  if (from_user) mark(0, text_.size());
}

bool MarkedText::touches_user(std::size_t begin, std::size_t end) const {
  const std::span<const Range> ranges = ranges_ending_after(begin);
  return begin < end && !ranges.empty() && ranges.front().begin < end;
}

void MarkedText::append(std::string_view text, bool from_user) {
  if (from_user) mark(size(), size() + text.size());
  text_ += text;
}

void MarkedText::append(const MarkedText& other, std::size_t begin, std::size_t end) {
  for (const Range& range : other.ranges_ending_after(begin)) {
    if (range.begin >= end) break;
    mark(size() + std::max(range.begin, begin) - begin, size() + std::min(range.end, end) - begin);
  }
  text_.append(other.text_, begin, end - begin);
}

MarkedText MarkedText::slice(std::size_t begin, std::size_t end) const {
  MarkedText part;
  part.append(*this, begin, end);
  return part;
}

MarkedText MarkedText::map_characters(FunctionRef<void(char32_t, std::string&)> rewrite) const {
  MarkedText out;
  for (std::size_t at = 0; at < size();) {
    const Character character = character_at(text_, at);
    const std::size_t begin = out.size();
    rewrite(character.code, out.text_);
    if (touches_user(at, at + character.size)) out.mark(begin, out.size());
    at += character.size;
  }
  return out;
}

void MarkedText::mark(std::size_t begin, std::size_t end) {
  if (begin == end) return;
  if (!user_ranges_.empty() && user_ranges_.back().end == begin) {
    user_ranges_.back().end = end;
  } else {
    user_ranges_.push_back({begin, end});
  }
}

std::span<const MarkedText::Range> MarkedText::ranges_ending_after(std::size_t offset) const {
  const auto first = std::partition_point(user_ranges_.begin(), user_ranges_.end(),
                                          [&](const Range& range) { return range.end <= offset; });
  return {first, user_ranges_.end()};
}

}  // namespace paceline
