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

MarkerMatch& MarkerMatch::then(std::string_view marker) {
  for (const char expected : marker) {
    if (is_blank(expected)) continue;
    const bool is_id = expected == kCallIdMark;
    for (int left = is_id ? kCallIdSize : 1; left > 0 && skip_blanks(); --left) {
      const char found = text_[at_++];
      if (is_id ? !is_tool_name_character(found) : found != expected) state_ = State::failed;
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

MarkerMatch& MarkerMatch::then_name(std::span<const Tool> tools) {
  if (!skip_blanks()) return *this;
  const std::size_t begin = at_;
  while (at_ < text_.size() && is_tool_name_character(text_[at_])) ++at_;
  const std::string_view name = text_.substr(begin, at_ - begin);
  const bool may_go_on = at_ == text_.size();
  const auto found = std::ranges::find_if(tools, [&](const Tool& tool) {
    return may_go_on ? tool.name.starts_with(name) : tool.name == name;
  });
  state_ = found == tools.end() ? State::failed : may_go_on ? State::partial : State::whole;
  if (state_ == State::whole) tool_ = &*found;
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
