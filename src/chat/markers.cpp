#include "chat/markers.h"

#include <algorithm>
#include <cctype>

namespace paceline::chat {

bool is_tool_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
         std::string_view("_-.:/").find(c) != std::string_view::npos;
}

std::string without_blanks(std::string text) {
  std::erase_if(text, is_blank);
  return text;
}

bool MarkerMatch::skip_blanks() {
  while (at_ < text_.size() && is_blank(text_[at_])) ++at_;
  if (state_ == State::whole && at_ == text_.size()) state_ = State::partial;
  return state_ == State::whole;
}

void MarkerMatch::skip_id() {
  while (at_ < text_.size() && text_[at_] != ':' && is_tool_name_character(text_[at_])) ++at_;
}

MarkerMatch& MarkerMatch::then(std::string_view marker) {
  for (const char expected : marker) {
    if (is_blank(expected) || !skip_blanks()) continue;
    if (expected == kCallIdMark) {
      skip_id();
    } else if (text_[at_++] != expected) {
      state_ = State::failed;
    }
  }
  return *this;
}

MarkerMatch& MarkerMatch::then_any(const Spellings& spellings) {
  const MarkerMatch start = *this;
  state_ = State::failed;
  for (const std::string& spelling : spellings) {
    const MarkerMatch tried = MarkerMatch(start).then(spelling);
    if (tried.state_ > state_) *this = tried;
  }
  return *this;
}

MarkerMatch& MarkerMatch::then_name(std::span<const Tool> tools, const Spellings& after) {
  if (!skip_blanks()) return *this;
  const MarkerMatch start = *this;
  const std::string_view text = rest();
  state_ = State::failed;
  for (const Tool& tool : tools) {
    if (tool.name.starts_with(text)) {
      state_ = std::max(state_, State::partial);
    } else if (text.starts_with(tool.name)) {
      const char next = text[tool.name.size()];
      if (is_tool_name_character(next) && !after.front().starts_with(next)) continue;
      MarkerMatch tried = start;
      tried.at_ += tool.name.size();
      tried.tool_ = &tool;
      if (tried.then_any(after).state_ > state_) *this = tried;
    }
  }
  return *this;
}

std::vector<std::string> call_triggers(const CallFormat& format, std::span<const Tool> tools) {
  std::vector<std::string> triggers;
  for (const std::string& open : format.open) {
    if (!open.empty()) {
      triggers.push_back(open);
      continue;
    }
    for (const Tool& tool : tools) {
      for (const std::string& before_name : format.before_name) {
        std::string head = format.lead + before_name + tool.name + format.after_name.front();
        head.erase(head.find_last_not_of(kBlanks) + 1);
        if (std::string tight = without_blanks(head); tight != head) triggers.push_back(tight);
        triggers.push_back(std::move(head));
      }
    }
  }
  return triggers;
}

}  // namespace paceline::chat
