#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/function_ref.h"

namespace paceline {

/// Text that remembers which of its bytes a user wrote. Those never become special tokens.
class MarkedText {
 public:
  struct Range {
    std::size_t begin;
    std::size_t end;
  };

  MarkedText() = default;
  explicit MarkedText(std::string text, bool from_user = false);

  const std::string& str() const { return text_; }
  std::size_t size() const { return text_.size(); }
  bool empty() const { return text_.empty(); }
  /// Sorted, and neither empty nor touching.
  std::span<const Range> user_ranges() const { return user_ranges_; }
  /// Whether a user wrote any of the bytes in [begin, end).
  bool touches_user(std::size_t begin, std::size_t end) const;

  void append(std::string_view text, bool from_user = false);
  /// `other` must be another object.
  void append(const MarkedText& other) { append(other, 0, other.size()); }
  void append(const MarkedText& other, std::size_t begin, std::size_t end);
  MarkedText slice(std::size_t begin, std::size_t end) const;
  /// Puts in each character's place what `rewrite` appends for it, with that character's mark.
  MarkedText map_characters(FunctionRef<void(char32_t code, std::string& out)> rewrite) const;

 private:
  void mark(std::size_t begin, std::size_t end);
  std::span<const Range> ranges_ending_after(std::size_t offset) const;

  std::string text_;
  std::vector<Range> user_ranges_;
};

}  // namespace paceline
