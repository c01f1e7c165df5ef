#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "paceline/types.h"

namespace paceline {

inline constexpr TokenId kNoToken = -1;

/// Many short strings in one allocation.
class StringList {
 public:
  void push_back(std::string_view text) {
    bytes_ += text;
    ends_.push_back(static_cast<std::uint32_t>(bytes_.size()));
  }
  std::size_t size() const { return ends_.size() - 1; }
  std::string_view operator[](std::size_t i) const {
    return std::string_view(bytes_).substr(ends_[i], ends_[i + 1] - ends_[i]);
  }

 private:
  std::string bytes_;
  std::vector<std::uint32_t> ends_{0};
};

/// A vocabulary's spellings by token id, and the way back.
class Spellings {
 public:
  /// An id that is not used has an empty one.
  explicit Spellings(StringList list);

  std::size_t size() const { return list_.size(); }
  std::string_view operator[](std::size_t id) const { return list_[id]; }
  /// The last token that is spelled so, or kNoToken.
  TokenId find(std::string_view spelling) const { return slots_[slot_of(spelling)]; }
  std::size_t longest() const { return longest_; }

 private:
  std::size_t slot_of(std::string_view spelling) const;

  StringList list_;
  std::vector<TokenId> slots_;
  std::size_t longest_ = 0;
};

}  // namespace paceline
