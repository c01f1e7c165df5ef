#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/conversation.h"
#include "chat/formats.h"

namespace paceline::chat {

inline constexpr std::string_view kBlanks = " \n\t\r";

inline bool is_blank(char c) { return kBlanks.find(c) != std::string_view::npos; }
bool is_tool_name_character(char c);
std::string without_blanks(std::string text);

/// Reads markers, one after another, from text that may not all have come. Blanks do not count.
class MarkerMatch {
 public:
  enum class State { failed, partial, whole };

  explicit MarkerMatch(std::string_view text) : text_(text) {}

  MarkerMatch& then(std::string_view marker);
  MarkerMatch& then_any(const Spellings& spellings);
  /// A tool's name, and the marker after it, which may begin as a name could go on.
  MarkerMatch& then_name(std::span<const Tool> tools, const Spellings& after);

  State state() const { return state_; }
  /// Of a whole match.
  std::string_view rest() const { return text_.substr(at_); }
  const Tool* tool() const { return tool_; }

 private:
  bool skip_blanks();
  void skip_id();

  std::string_view text_;
  std::size_t at_ = 0;
  State state_ = State::whole;
  const Tool* tool_ = nullptr;
};

/// The texts after which the grammar holds a call. Where no marker announces one, that is all that
/// comes before its arguments.
std::vector<std::string> call_triggers(const CallFormat& format, std::span<const Tool> tools);

}  // namespace paceline::chat
